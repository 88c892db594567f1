"""What a user can say about how a file is to be read."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Reading:
    """Each field is the command-line option of the same name."""

    var: tuple[str, ...] = ()
    time: str | None = None
    time_axis: int | None = None
    dt: float | None = None
    run: str | None = None
    missing: tuple[float, ...] = ()
    day_first: bool | None = None
    date_format: str | None = None
    timezone: str | None = None
    sensor: tuple[str, ...] = ()
    header: int | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @classmethod
    def of(cls, **options: Any) -> "Reading":
        """As the constructor, but None means the default and one value stands for a list of one."""
        given = {name: value for name, value in options.items() if value is not None}
        for name in given.keys() & {"var", "sensor", "missing"}:
            given[name] = tuple(given[name]) if isinstance(given[name], list | tuple) else (given[name],)
        return cls(**given)
