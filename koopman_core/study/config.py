"""The workflow's settings, typed and checked. Their values are in config/config.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationError,
    model_validator,
)

from koopman_core.datasets import NAMES, READ_FROM_PATH
from koopman_core.errors import KoopmanError

# A name becomes part of file names and of a NetCDF variable's name.
DatasetName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,39}$")]
Share = Annotated[float, Field(gt=0, lt=1)]
Topic = Literal["havok", "convolutional", "wake_modes", "gauss_map", "spectral_measures", "mpedmd", "theory"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Fitting(Settings):
    sigma: PositiveFloat
    centers: Annotated[int, Field(ge=2, le=5000)]
    residual_tolerance: PositiveFloat


class Protocol(Settings):
    """How a record becomes the matrix that the method is given, in the order of these fields."""

    shuffle: bool = False
    keep: Annotated[int, Field(ge=3)] | None = None
    transpose: bool = False
    columns: Annotated[int, Field(ge=3)] | None = None
    shown: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_shuffle(self) -> Self:
        if self.shuffle and (self.transpose or self.columns):
            raise ValueError("shuffle cannot go with transpose or columns")
        return self


class Thinning(Settings):
    """The part of a long record that its spectrum and its held-out reading use."""

    stride: PositiveInt = 1
    length: Annotated[int, Field(ge=6)] | None = None


class Hiding(Settings):
    """Which snapshots the held-out reading hides. The first share decides the verdict."""

    shares: Annotated[list[Share], Field(min_length=1)] = [0.66, 0.4, 0.85]
    masks: PositiveInt | None = None  # in place of the config's own
    outage_period: Annotated[int, Field(ge=4)] | None = None
    before: float | None = None


class Reading(Settings):
    """How to read a user's file; the keys are the options of `koopman reconstruct`."""

    var: str | list[str] | None = None
    time: str | None = None
    time_axis: int | None = None
    dt: PositiveFloat | None = None
    missing: list[float] | None = None
    day_first: bool | None = None
    date_format: str | None = None
    timezone: str | None = None
    sensor: str | list[str] | None = None
    header: int | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


class DatasetConfig(Settings):
    path: Path | None = None
    reading: Reading = Reading()
    protocol: Protocol = Protocol()
    thinning: Thinning = Thinning()
    heldout: Hiding = Hiding()


class Config(Settings):
    quick: bool
    seed: NonNegativeInt
    shuffles: PositiveInt
    masks: PositiveInt
    fitting: Fitting
    datasets: dict[DatasetName, DatasetConfig | None]
    topics: list[Topic]

    @property
    def chosen(self) -> dict[str, DatasetConfig]:
        """The data sets that are not switched off with null."""
        return {name: dataset for name, dataset in self.datasets.items() if dataset is not None}

    def seeds(self, name: str) -> list[int]:
        """One seed for each shuffle of a data set."""
        return list(
            range(self.seed, self.seed + (self.shuffles if self.chosen[name].protocol.shuffle else 1))
        )

    def mask_seeds(self, name: str) -> list[int]:
        """One seed for each held-out mask of a data set."""
        return list(range(self.seed, self.seed + (self.chosen[name].heldout.masks or self.masks)))

    @model_validator(mode="after")
    def _check_datasets(self) -> Self:
        if not self.chosen:
            raise ValueError("datasets: keep at least one")
        if "wake_modes" in self.topics and "cylinder" not in self.chosen:
            raise ValueError("topics: wake_modes needs the data set cylinder; leave it out of topics too")
        for name, dataset in self.chosen.items():
            if name in ("time", "sensor"):
                raise ValueError(f"datasets.{name}: that is the name of a dimension; choose another")
            if name not in NAMES and dataset.path is None:
                raise ValueError(f"datasets.{name}: give its path, or use one of {', '.join(NAMES)}")
            if name in NAMES and name not in READ_FROM_PATH and dataset.path is not None:
                raise ValueError(f"datasets.{name}.path: {name} takes no file; give yours a name of its own")
            if name in NAMES and dataset.reading != Reading():
                raise ValueError(f"datasets.{name}.reading: only a data set of your own takes this key")
        return self


def parse_config(values: Mapping[str, Any]) -> Config:
    """Check the merged config; the error names each unknown key or bad value."""
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        faults = "; ".join(_describe(fault) for fault in error.errors())
        raise KoopmanError(f"The config is not valid. {faults}") from None


def _describe(fault: Any) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}".removeprefix(": ")
    if fault["type"] == "extra_forbidden":
        return f"{key}: unknown key"
    return f"{key}: {fault['msg']}, not {fault['input']!r}"
