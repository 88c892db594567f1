"""A fitted model: dynamics in coordinates, seen in the user's sensors, times and labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import xarray as xr

from koopman_core.errors import KoopmanError
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.outlook import MOST_STEPS, Outlook, check_steps
from koopman_core.methods.preparation import Frame
from koopman_core.methods.starts import read_start
from koopman_core.methods.states import States
from koopman_core.methods.survey import Survey
from koopman_core.methods.table import (
    amplitudes_and_phases,
    density_table,
    eigenfunction_values,
    spectrum_table,
    verdict_columns,
)
from koopman_core.methods.verdict import Evidence
from koopman_core.series.blocked import BlockedDataset
from koopman_core.series.layout import Layout, Output, Variable
from koopman_core.series.snapshots import Snapshots

SMALLEST_MULTIPLIER = 1e-300


def _std_attrs(variable: Variable) -> dict[str, Any]:
    units = {"units": variable.attrs["units"]} if "units" in variable.attrs else {}
    return {"long_name": f"standard deviation of {variable.name}; 0 where it was observed", **units}


STD = Output("_std", lambda dtype: np.finfo(dtype).dtype, _std_attrs)


def labelled_forecast(layout: Layout, labels: np.ndarray, matrices: Sequence[Snapshots]) -> BlockedDataset:
    """NAME from the first of `matrices` and, if there is a second, NAME_std."""
    outputs, rows = [Output(""), STD][: len(matrices)], layout.time_rows(labels)
    return layout.blocked(
        rows,
        (layout.time_dim,),
        outputs,
        lambda part: [each.read(part) for each in matrices],
        matrices[0].blocks(),
    )


def unavailable(reason: str) -> NoReturn:
    raise KoopmanError(reason)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    method: str
    dynamics: Dynamics
    states: States
    frame: Frame
    find_residuals: Callable[[], np.ndarray]  # in the order of dynamics.spectrum()
    find_outlook: Callable[[], Outlook]
    remarks: tuple[str, ...] = ()  # on how the method was chosen
    blends: bool = False  # whether the outlook makes the forecasts, or only their band
    step_factor: np.ndarray | None = None  # see `spectra.pseudospectra`; a saved model has no pairs to ask
    survey: Survey | None = None  # of the whole record, which a model file does not keep
    saved: dict[str, Any] | None = None  # a model file's `table` and `density`

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what was fitted. The rest is computed again when it is asked for."""
        kept = {field.name for field in fields(self)} | {"residuals", "outlook"}
        return {name: value for name, value in vars(self).items() if name in kept}

    def __repr__(self) -> str:
        return (
            f"<{self.method} model of {self.frame.layout.sensors} sensors, dt={self.dt:g} {self.time_unit}>"
        )

    @property
    def dt(self) -> float:
        return self.frame.clock.dt

    @property
    def time_unit(self) -> str:
        return self.frame.clock.unit

    @property
    def notes(self) -> list[str]:
        """What was chosen, and why."""
        return [*self.remarks, *self.dynamics.notes()]

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        multipliers, modes = self.dynamics.spectrum()
        return np.asarray(multipliers, complex), np.asarray(modes, complex)

    @cached_property
    def order(self) -> np.ndarray:
        """Strongest mode first. Ties go to the lower frequency, then to the positive one."""
        multipliers, modes = self._spectrum
        sizes, angles = np.linalg.norm(modes, axis=1), np.angle(multipliers)
        by_size = np.argsort(-sizes)
        level = np.empty(len(sizes), int)
        level[by_size] = np.cumsum(np.diff(sizes[by_size], prepend=np.inf) < -1e-6 * sizes[by_size])
        return np.lexsort((-np.abs(multipliers).round(6), -np.sign(angles), np.abs(angles).round(6), level))

    @property
    def eigenvalues(self) -> np.ndarray:
        """Multipliers per `dt`."""
        return self._spectrum[0][self.order]

    @property
    def rates(self) -> np.ndarray:
        """Continuous-time eigenvalues: growth + 2 pi i frequency, per unit of time."""
        exponents = getattr(self.dynamics, "exponents", None)
        if exponents is not None:
            # Uneven times resolve frequencies past half a cycle per step, which a logarithm would fold back.
            return exponents[self.order] / self.dt
        return np.log(np.where(self.eigenvalues == 0, SMALLEST_MULTIPLIER, self.eigenvalues)) / self.dt

    @cached_property
    def amplitudes(self) -> np.ndarray:
        """The root mean square of each mode over the sensors, in the data's units."""
        return amplitudes_and_phases(self.frame.basis, self._spectrum[1][self.order])[0]

    @cached_property
    def modes(self) -> Any:
        """(mode, *space), with amplitudes: the state after n steps is about sum(eigenvalue**n * mode)."""
        return self.frame.layout.unwrap(self.blocked_modes().load())

    @cached_property
    def residuals(self) -> np.ndarray:
        """How far each eigenvalue is from holding on held-out snapshots: 0 is exact. It is no verdict."""
        return np.asarray(self.find_residuals(), float)[self.order]

    @cached_property
    def verdicts(self) -> dict[str, Any]:
        """The columns of the spectrum table that need the record."""
        if self.saved is not None and self.saved["table"]:
            return self.saved["table"]
        modes, exponents = self._spectrum[1][self.order], self.rates * self.dt
        evidence = Evidence(
            self.dynamics, self.order, exponents, modes, self.residuals, self.states, self.survey
        )
        return verdict_columns(evidence.verdicts(), self.frame.basis)

    def spectrum_table(self) -> pd.DataFrame:
        """A row for each eigenvalue or conjugate pair. Verified ones come first, by their share."""
        return spectrum_table(self.verdicts, self.eigenvalues, self.rates, self.residuals, self.dt)

    def density(self) -> pd.DataFrame:
        """The record's mean `power` at each frequency, with a 95% interval and the smooth `background`."""
        if self.saved is not None and self.saved["density"]:
            return pd.DataFrame(self.saved["density"])
        if self.survey is None:
            raise KoopmanError(
                "this model file holds no density; fit the model again, on a long enough record"
            )
        return density_table(self.survey, self.frame.basis)

    def eigenfunctions(self, data: Any) -> Any:
        """(time, mode) values on any stretch of record, in the order of `eigenvalues`.

        A model with delays gives NaN until it has seen enough snapshots, and so does one with missing values.
        """
        return eigenfunction_values(data, self.dynamics, self.frame, self.states.lag)[:, self.order]

    def predict(self, times: Any) -> Any:
        """The fitted trajectory (of the first run) at any times, given as the record's are."""
        clock = self.frame.clock
        numbers = clock.numbers(times)
        steps = (numbers - clock.start) / clock.dt
        if not len(steps) or not np.abs(steps).max() <= MOST_STEPS:
            raise KoopmanError(
                f"give at least one time, all within {MOST_STEPS:,} steps of the record's start"
            )
        if self.states.on_grid:
            given = np.asarray(times)
            rounding = np.spacing(np.abs(given if given.dtype.kind == "f" else numbers).max())
            steps = np.where(np.abs(steps - np.rint(steps)) <= 2 * rounding / clock.dt, np.rint(steps), steps)
        states = self.dynamics.trajectory(self.states, steps)
        return self.frame.layout.unwrap(self._blocked(states, clock.labels(numbers)).load())

    @cached_property
    def outlook(self) -> Outlook:
        """The backtest of forecasts is run when one first needs it."""
        return self.find_outlook()

    def forecast(self, steps: int, start: Any = None, return_std: bool = False) -> Any:
        """The `steps` states after the record, or after `start`: a state, or any stretch of record.

        Sensors and times of `start` are matched by their labels. With `return_std`, the result is a pair:
        the forecast and its standard deviation.
        """
        layout, result = self.frame.layout, self.blocked_forecast(steps, start, return_std)
        loaded, each = result.load(), len(result.pending) // len(layout.variables)
        names = [variable.name for variable in layout.variables]
        parts = [
            layout.unwrap(loaded[list(own)].rename(dict(zip(own, names, strict=True))))
            for own in (result.pending[first::each] for first in range(each))
        ]
        return tuple(parts) if return_std else parts[0]

    def blocked_forecast(self, steps: int, start: Any = None, with_std: bool = False) -> BlockedDataset:
        check_steps(steps)
        frame, given = self.frame, None
        if start is None:
            origin = self.states.steps[-1] if frame.end is None else frame.end
        else:
            sensors, own_steps = read_start(start, frame.layout, frame.clock)
            origin = own_steps[-1]
            given = self.outlook.given(sensors, own_steps) if self.blends or with_std else None
        ahead = frame.clock.steps_after(origin, steps)
        # From a start too short for the ensemble, the model of the spectrum can still go on.
        if self.blends and (given is None or len(given) >= self.outlook.forecaster.memory):
            matrices = list(self.outlook.forecast(ahead, given))[: 1 + with_std]
        elif self.blends and with_std:
            raise KoopmanError(
                f"error bars need a start of at least {self.outlook.forecaster.memory} snapshots"
            )
        else:
            if start is None:
                elapsed = np.rint(ahead - self.states.steps[-1]).astype(int)
                states = self.dynamics.forecast(self.states, int(elapsed[-1]))[elapsed - 1]
            else:
                elapsed = np.rint(ahead - origin).astype(int)
                states = self.dynamics.advance(self._history(sensors, own_steps), int(elapsed[-1]))[
                    elapsed - 1
                ]
            if not np.isfinite(states).all():
                raise KoopmanError(
                    f"the {self.method} forecast diverges; ask for fewer steps, or use the method auto"
                )
            matrices = [frame.basis.lift(states if np.iscomplexobj(self.states.values) else states.real)]
            matrices += self.outlook.forecast(ahead, given)[1:] if with_std else []
        return labelled_forecast(frame.layout, frame.clock.step_labels(ahead), matrices)

    def blocked_modes(self, chosen: np.ndarray | slice = slice(None)) -> BlockedDataset:
        described = {"frequency": self.rates.imag / (2 * np.pi), "growth_rate": self.rates.real}
        taken = {
            *self.frame.layout.static.coords,
            *(variable.name for variable in self.frame.layout.variables),
        }
        coords = {
            f"mode_{name}" if name in taken else name: ("mode", values) for name, values in described.items()
        }
        rows = xr.Dataset(coords={"mode": np.arange(len(self.order)), **coords}).isel(mode=chosen)
        output = Output("", lambda dtype: np.result_type(dtype, np.complex64))
        return self._lifted(self._spectrum[1][self.order[chosen]], rows, "mode", output)

    def labelled(self, coordinates: np.ndarray, steps: np.ndarray) -> Any:
        """States in coordinates, at `steps`, in the layout that the record came in."""
        return self.frame.layout.unwrap(
            self._blocked(coordinates, self.frame.clock.step_labels(steps)).load()
        )

    def save(self, path: str | Path) -> None:
        """Write a model file, which `kc.load` and `koopman forecast` read."""
        import koopman_core

        koopman_core.save(self, path)

    def _blocked(self, coordinates: np.ndarray, labels: np.ndarray) -> BlockedDataset:
        layout = self.frame.layout
        coordinates = coordinates if np.iscomplexobj(self.states.values) else coordinates.real
        return self._lifted(coordinates, layout.time_rows(labels), layout.time_dim, Output(""))

    def _lifted(self, coordinates: np.ndarray, rows: xr.Dataset, dim: str, output: Output) -> BlockedDataset:
        lifted = self.frame.basis.lift(coordinates)
        return self.frame.layout.blocked(
            rows, (dim,), [output], lambda part: [lifted.read(part)], lifted.blocks()
        )

    def _history(self, sensors: np.ndarray, steps: np.ndarray) -> np.ndarray:
        memory = self.dynamics.memory
        if len(sensors) < memory or np.abs(np.diff(steps[-memory:]) - 1).max(initial=0) > 0.02:
            raise KoopmanError(
                f"this model uses delays: give the latest {memory} states as start, one step apart"
            )
        history = self.frame.basis.project(sensors[-memory:])
        if not np.isfinite(history).all():
            raise KoopmanError("the start state has missing or infinite values")
        return history.astype(np.result_type(history, self.states.values))
