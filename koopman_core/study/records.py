"""A data set as the study uses it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.study.config import Thinning


@dataclass(frozen=True)
class StudyRecord:
    name: str
    data: xr.DataArray  # real and finite, (time, *space), with a numeric time
    provenance: dict[str, str]

    @classmethod
    def of(cls, name: str, dataset: xr.Dataset) -> "StudyRecord":
        return cls(name, dataset[name], dict(dataset.attrs))

    @classmethod
    def open(cls, path: Path, name: str | None = None) -> "StudyRecord":
        """The data set `name`, by default the file's stem."""
        name = name or path.stem
        try:
            dataset = xr.load_dataset(path, engine="netcdf4", decode_times=False, decode_timedelta=False)
        except OSError:
            dataset = xr.Dataset()
        if name not in dataset or "source" not in dataset.attrs:
            raise KoopmanError(f"{path} is not the data set {name}. Make it with koopman dataset.")
        return cls.of(name, dataset)

    @property
    def source(self) -> str:
        return self.provenance["source"]

    @property
    def times(self) -> np.ndarray:
        return self.data["time"].values

    @property
    def values(self) -> np.ndarray:
        """(time, sensor)."""
        return self.data.values.reshape(len(self.data), -1)

    def thinned(self, thinning: Thinning) -> "StudyRecord":
        return replace(self, data=self.data[:: thinning.stride][: thinning.length])
