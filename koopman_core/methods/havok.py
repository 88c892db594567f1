"""HAVOK (Brunton et al. 2017): delay coordinates as a linear system, forced by the last of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.delay_dynamics import (
    DelayDynamics,
    DelayModel,
    delay_fields,
    fit_step,
    rank_notes,
)
from koopman_core.methods.embedding import Embedding, correlation_time
from koopman_core.methods.forced_step import StepMoments, replay_error
from koopman_core.methods.model import SMALLEST_MULTIPLIER, Model
from koopman_core.methods.operator import orbit
from koopman_core.methods.pairs import check_counts
from koopman_core.methods.states import States
from koopman_core.numerics.hankel import HankelSVD, hankel_svd, oriented
from koopman_core.numerics.recurrence import forced_run
from koopman_core.numerics.windows import run_edges

USUAL_RANK = 15
FEWEST_DELAYS = 40
TRIAL_WINDOWS = 20_000
ACTIVE_LEVEL = 0.8  # of the forcing's mean square; for 200,000 unit-norm samples it is the usual 4e-6
CLOSED_SHARE = 0.1  # a chaotic record leaves about half of its last coordinate's change unexplained


@dataclass(frozen=True, eq=False)
class HavokDynamics(DelayDynamics):
    """`operator` advances the linear coordinates v with no forcing u, as a forecast must."""

    kind: ClassVar[str] = "havok"
    forcing_filters: np.ndarray  # (delays * channel, forcing) give u; one zero column if v needs no forcing
    driven_step: np.ndarray  # v[n + 1] = [v[n], u[n], u[n + 1]] @ driven_step, for a replay
    singular_values: np.ndarray  # of v, then of u unless it is zero

    @property
    def filters(self) -> np.ndarray:
        """From a window to v and u."""
        return np.hstack([self.encoder, self.forcing_filters])

    @property
    def shapes(self) -> np.ndarray:
        """(v and u, delays, channel): the window that a unit of each stands for."""
        adjoint = self.filters.conj().T
        sizes = np.pad(self.singular_values, (0, len(adjoint) - len(self.singular_values)))
        return (sizes[:, None] ** 2 * adjoint).reshape(len(adjoint), self.memory, -1)


@dataclass(frozen=True)
class ForcingStatistics:
    excess_kurtosis: float  # 0 for a Gaussian; intermittent bursts make it large
    active_share: float  # of the windows
    bursts: int  # spells of activity that are more than a window apart


@dataclass(frozen=True, eq=False, repr=False)
class HavokModel(DelayModel):
    """dv/dt = A v + B u, with the coordinates v and the forcing u of the fitted record."""

    dynamics: HavokDynamics

    @cached_property
    def _series(self) -> np.ndarray:
        return self._hankel.times(self.dynamics.filters)

    @property
    def _linear(self) -> int:
        return len(self.dynamics.operator)

    @property
    def _forcings(self) -> np.ndarray:
        return self._series[:, self._linear :]

    @cached_property
    def _generator(self) -> np.ndarray:
        """[A B] per unit of time."""
        series, dynamics = self._series, self.dynamics
        if not dynamics.forcing_filters.any():
            values, vectors = dynamics.eigenpairs
            logarithm = (
                (vectors * np.log(np.where(values == 0, SMALLEST_MULTIPLIER, values))) @ dynamics.left_vectors
            ).T / self.dt
            return np.pad(logarithm if np.iscomplexobj(series) else logarithm.real, ((0, 0), (0, 1)))
        far_left, left, centre, right, far_right = (series[rows] for rows in self._hankel.followed_rows(4))
        if len(centre) < series.shape[1]:
            raise KoopmanError("too few consecutive windows to take derivatives; use fewer delays")
        slopes = (8 * (right - left) - (far_right - far_left)) / (12 * self.dt)
        return np.linalg.lstsq(centre, slopes[:, : self._linear])[0].T

    @property
    def A(self) -> np.ndarray:
        """By regressing fourth-order central differences; without forcing, the logarithm of the step map."""
        return self._generator[:, : self._linear]

    @property
    def B(self) -> np.ndarray:
        """(linear coordinate,), or a column for each of several forcings."""
        return _vector_if_single(self._generator[:, self._linear :])

    @property
    def singular_values(self) -> np.ndarray:
        return self.dynamics.singular_values

    @property
    def coordinates(self) -> np.ndarray:
        """(window, linear coordinate), each column of unit norm."""
        return self._series[:, : self._linear]

    @property
    def forcing(self) -> np.ndarray:
        """(window,) of unit norm, or a column for each of several; zero if no forcing is needed."""
        return _vector_if_single(self._forcings)

    def forcing_active(self, level: float = ACTIVE_LEVEL) -> np.ndarray:
        """(window,) whether the squared forcing exceeds `level` times its mean."""
        power = np.sum(np.abs(self._forcings) ** 2, axis=1)
        return power > level * power.mean()

    def forcing_statistics(self, level: float = ACTIVE_LEVEL) -> ForcingStatistics:
        """The values of several forcings are pooled."""
        power = np.abs(self._forcings - self._forcings.mean(axis=0)) ** 2
        gaussian = 2 if np.iscomplexobj(self._forcings) else 3
        kurtosis = np.mean(power**2) / power.mean() ** 2 - gaussian if power.any() else np.nan
        active = self.forcing_active(level)
        bursts = np.sum(np.diff(self._hankel.starts[active], prepend=-np.inf) > self.dynamics.memory)
        return ForcingStatistics(float(kurtosis), float(active.mean()), int(bursts))

    def replay(self) -> Any:
        """The whole record, from each stretch's first window and the known forcing. This is no forecast.

        Stretches shorter than the window are NaN. Several runs come back as a list.
        """
        states, hankel, dynamics = self.states, self._hankel, self.dynamics
        forcing = np.column_stack([hankel.filtered(column) for column in dynamics.forcing_filters.T])
        shapes, delays = dynamics.shapes, dynamics.memory
        record = np.full(hankel.values.shape, np.nan, hankel.values.dtype)
        for rows in hankel.stretches():
            first, known = hankel.starts[rows.start], forcing[rows]
            start = hankel.rows(slice(rows.start, rows.start + 1))[0] @ dynamics.encoder
            if known.any():
                path = forced_run(start, dynamics.driven_step, known)
            else:
                path = orbit(start, dynamics.operator, len(known))
            # A window is most accurate at its centre; the first and the last also supply the stretch's ends.
            head, tail = (np.tensordot(np.append(path[i], known[i]), shapes, 1) for i in (0, -1))
            centre = shapes[:, delays // 2]
            middle = path @ centre[: self._linear] + known @ centre[self._linear :]
            stretch = np.concatenate([head[: delays // 2], middle, tail[delays // 2 + 1 :]])
            record[first : first + len(stretch)] = stretch
        record = record @ dynamics.channels.conj().T
        edges = run_edges(states.run)[1:-1]
        runs = list(map(self.labelled, np.split(record, edges), np.split(states.steps, edges)))
        return runs if len(edges) else runs[0]


@dataclass(frozen=True)
class HAVOK(Method):
    """The Hankel matrix's `rank` leading singular vectors: the last one forces a linear system in the rest.

    Coordinates that already form a closed linear system, as those of a sum of tones do, all stay linear.
    By default the window spans the correlation time, with at least 40 delays, and the rank is at most 15.
    Each sensor's delays are cut off by the rank, so each needs a forcing, up to a third of the rank.
    """

    name: ClassVar[str] = "havok"
    model_class: ClassVar[type[Model]] = HavokModel
    delays: int | None = None
    rank: int | None = None
    forcings: int | None = None

    def __post_init__(self) -> None:
        check_counts(delays=self.delays, rank=self.rank, forcings=self.forcings)
        if (self.forcings or 0) >= (self.rank or USUAL_RANK):
            raise KoopmanError(f"forcings must be fewer than the rank, {self.rank or USUAL_RANK}")

    def learn(self, states: States) -> HavokDynamics:
        # Tones are told apart best in a long window, while forcing is only intermittent in a short one.
        embedding = Embedding.of(states, self.delays, self.rank).with_delays(self.name)
        svd, rank, reason = self._decompose(embedding)
        if _is_closed(embedding, svd, rank):
            return _fit_closed(embedding, svd, rank, reason)
        if self.delays is None:
            longest = max(correlation_time(states), FEWEST_DELAYS, 2 * (self.rank or 0))
            if longest < embedding.hankel.delays:
                embedding = Embedding.of(states, None, self.rank, longest)
                svd, rank, reason = self._decompose(embedding)
        if self.rank is None and rank > USUAL_RANK:
            rank, reason = USUAL_RANK, "the most that is chosen automatically"
        if rank < 2:
            return _fit_closed(embedding, svd, rank, reason)
        forcings = self.forcings or max(min(embedding.channels.shape[1], rank // 3), 1)
        return _fit_forced(embedding, svd, rank, reason, min(forcings, rank - 1))

    def _decompose(self, embedding: Embedding) -> tuple[HankelSVD, int, str]:
        svd = hankel_svd(embedding.hankel, self.rank and self.rank + 1)
        return svd, *embedding.choose_rank(svd, self.rank)


def _vector_if_single(columns: np.ndarray) -> np.ndarray:
    return columns[:, 0] if columns.shape[1] == 1 else columns


def _filters(svd: HankelSVD, rank: int) -> np.ndarray:
    return oriented(svd.basis[:, :rank], svd.hankel.delays) / svd.singular_values[:rank]


def _is_closed(embedding: Embedding, svd: HankelSVD, rank: int) -> bool:
    """Whether the leading coordinates stand apart from the rest and explain their own changes."""
    values = svd.singular_values
    if not rank or (rank < len(values) and values[rank] > values[rank - 1] / 2):
        return False
    # Over one fine step, noise can outweigh the change; over one long step, a tone may have come full circle.
    strides = {1, embedding.hankel.delays // 8} - {0}
    return any(
        _explains_changes(embedding.sample_pairs(2000, stride), _filters(svd, rank)) for stride in strides
    )


def _explains_changes(sample: np.ndarray, filters: np.ndarray) -> bool:
    before = sample[:, : len(filters)] @ filters
    changes = sample[:, -len(filters) :] @ filters - before
    unexplained = changes - before @ np.linalg.lstsq(before, changes)[0]
    largest, left = (np.sum(np.abs(part) ** 2, axis=0).max() for part in (changes, unexplained))
    return len(sample) > filters.shape[1] and bool(left <= CLOSED_SHARE * largest)


def _fit_closed(embedding: Embedding, svd: HankelSVD, rank: int, reason: str) -> HavokDynamics:
    filters = _filters(svd, max(rank, 1))
    coordinates = svd.hankel.times(filters)
    notes = [*rank_notes(rank, reason), "Every coordinate is linear, and the forcing is zero."]
    operator = fit_step(embedding, coordinates, bounded=True)
    return HavokDynamics(
        operator,
        **delay_fields(embedding, filters, coordinates, notes),
        forcing_filters=np.zeros((len(filters), 1)),
        driven_step=np.pad(operator, ((0, 2), (0, 0))),
        singular_values=svd.singular_values[: filters.shape[1]],
    )


def _fit_forced(embedding: Embedding, svd: HankelSVD, rank: int, reason: str, forcings: int) -> HavokDynamics:
    filters, linear = _filters(svd, rank), rank - forcings
    series = svd.hankel.times(filters)
    before, after = embedding.followed_rows()
    moments = StepMoments.of(series[before], series[after], linear)
    midpoint = moments.midpoint_step()
    longest = max(embedding.hankel.stretches(), key=lambda rows: rows.stop - rows.start)
    trial = series[longest][:TRIAL_WINDOWS]
    last = "coordinate is" if forcings == 1 else f"{forcings} coordinates are"
    notes = [*rank_notes(rank, reason), f"The last {last} the forcing, which a forecast sets to zero."]
    return HavokDynamics(
        midpoint[:linear],
        **delay_fields(embedding, filters[:, :linear], series[:, :linear], notes),
        forcing_filters=filters[:, linear:],
        driven_step=min(midpoint, moments.direct_step(), key=lambda step: replay_error(step, trial)),
        singular_values=svd.singular_values[:rank],
    )
