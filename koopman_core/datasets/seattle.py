"""One morning's traffic speeds at 75 loop detectors on Seattle's I-5."""

import numpy as np
import xarray as xr

from koopman_core.datasets.download import FILES, locate_or_warn
from koopman_core.datasets.labels import STAND_IN_CREDIT, Source, axis, labelled

MINUTES = 5.0 * np.arange(72)
DETECTORS = np.arange(166, 241)


def make(quick: bool) -> xr.Dataset:
    """72 times by 75 detectors. It is small, so the miniature is the same."""
    path = locate_or_warn("seattle")
    if path is None:
        return _label(_stand_in(), "stand-in", "Seeded noise on three moving jams", STAND_IN_CREDIT)
    file = FILES["seattle"]
    return _label(
        np.load(path, allow_pickle=False).T,
        "measured",
        "Inductive loop detectors, at five-minute steps",
        "Cui, Ke and Wang 2018; slice by Xinyu Chen",
        terms="Research use only",
        url=file.url,
        sha256=file.sha256,
    )


def _stand_in() -> np.ndarray:
    """Free flow at 60 mph, with jams that grow, drift along the road and clear."""
    minute, place = np.meshgrid(MINUTES, np.arange(DETECTORS.size), indexing="ij")
    congestion = sum(
        np.exp(-(((minute - peak) / duration) ** 2) - ((place - centre + 0.04 * (minute - peak)) / 9) ** 2)
        for peak, duration, centre in [(110, 80, 16), (150, 100, 48), (190, 70, 64)]
    )
    noise = np.random.default_rng(0).standard_normal(minute.shape)
    return 60 * np.exp(-1.5 * congestion + 0.05 * noise)


def _label(speed: np.ndarray, source: Source, method: str, credit: str, **details: str) -> xr.Dataset:
    return labelled(
        "seattle",
        speed,
        [axis("time", MINUTES, "time after 06:00", "min"), axis("detector", DETECTORS, "detector ID")],
        long_name="speed",
        units="mph",
        title="Seattle I-5 traffic speed",
        source=source,
        method=method,
        credit=credit,
        **details,
    )
