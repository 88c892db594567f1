"""Annual mean surface temperature anomalies from NOAAGlobalTemp, 2015 to 2024."""

from pathlib import Path

import numpy as np
import xarray as xr

from koopman_core.datasets.download import FILES, locate_or_warn
from koopman_core.datasets.labels import STAND_IN_CREDIT, Source, axis, labelled
from koopman_core.errors import KoopmanError

YEARS = np.arange(2015, 2025)
LATITUDES = np.arange(-87.5, 90, 5)
LONGITUDES = np.arange(2.5, 360, 5)
SHAPE = (YEARS.size, LATITUDES.size, LONGITUDES.size)
CREDIT = "NOAAGlobalTemp v6.0 (Huang et al. 2024)"


def make(quick: bool) -> xr.Dataset:
    """10 years by 36 latitudes by 72 longitudes. It is small, so the miniature is the same."""
    path = locate_or_warn("noaa")
    if path is None:
        return _label(_stand_in(), "stand-in", "Seeded waves and noise on a warming trend", STAND_IN_CREDIT)
    with np.load(path, allow_pickle=False) as archive:
        anomaly = archive["arr_0"].T.reshape(SHAPE)
    file = FILES["noaa"]
    return _label(
        anomaly,
        "measured",
        "The paper's own matrix of annual means, over land and ocean",
        f"{CREDIT}; annual means by Himanshu Singh",
        terms="Unrestricted",
        url=file.url,
        sha256=file.sha256,
    )


def read(path: Path) -> xr.Dataset:
    """Annual means of the monthly file's `anom(time, z, lat, lon)`, each month counting equally."""
    try:
        with xr.open_dataset(path, engine="netcdf4") as file:
            recent = file["anom"].isel(time=file["time"].dt.year.isin(YEARS))
            monthly = recent.sel(lat=LATITUDES, lon=LONGITUDES).squeeze("z").load()
    except (OSError, KeyError, ValueError, AttributeError, RuntimeError) as error:
        raise KoopmanError(
            f"{path} is not the monthly NOAAGlobalTemp file. "
            "Give a NetCDF file with anom(time, z, lat, lon), dated times and the 5-degree grid."
        ) from error
    dates = monthly["time"].dt
    months = np.sort((12 * (dates.year - YEARS[0]) + dates.month - 1).values)
    if not np.array_equal(months, np.arange(12 * YEARS.size)) or not np.isfinite(monthly).all():
        raise KoopmanError(
            f"{path} does not hold one complete map for each month of 2015 to 2024. "
            "Give a NOAAGlobalTemp v6 file from 2025 or later."
        )
    annual = monthly.groupby("time.year").mean().transpose("year", "lat", "lon")
    return _label(annual.values, "file", "Annual means of monthly maps", CREDIT, file=path.name)


def _stand_in() -> np.ndarray:
    """Warming that is strongest in the north, with planetary waves that change from year to year."""
    rng = np.random.default_rng(0)
    latitude, longitude = np.radians(LATITUDES)[:, None], np.radians(LONGITUDES)
    warming = 0.6 + 0.04 * (YEARS - YEARS[0])[:, None, None]
    anomaly = warming * np.exp(0.9 * np.sin(latitude)) + 0.1 * rng.standard_normal(SHAPE)
    for zonal in range(1, 5):
        for meridional in range(1, 6):
            east, north = rng.uniform(0, 2 * np.pi, (2, YEARS.size, 1, 1))
            wave = np.cos(zonal * longitude + east) * np.cos(2 * meridional * latitude + north)
            anomaly += 0.7 / np.hypot(zonal, meridional) * np.cos(latitude) * wave
    return anomaly.astype(np.float32)


def _label(anomaly: np.ndarray, source: Source, method: str, credit: str, **details: str) -> xr.Dataset:
    return labelled(
        "noaa",
        anomaly,
        [
            axis("time", YEARS, "year", "year"),
            axis("lat", LATITUDES, "latitude", "degrees_north"),
            axis("lon", LONGITUDES, "longitude", "degrees_east"),
        ],
        long_name="temperature anomaly",
        units="degC",
        title="NOAA annual surface temperature anomaly",
        source=source,
        method=method,
        credit=credit,
        **details,
    )
