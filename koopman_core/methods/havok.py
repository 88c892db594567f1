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
    without_chance_growth,
)
from koopman_core.methods.embedding import Embedding, correlation_time
from koopman_core.methods.model import Model
from koopman_core.methods.operator import orbit
from koopman_core.methods.pairs import check_counts
from koopman_core.methods.states import States
from koopman_core.numerics.hankel import HankelSVD, hankel_svd, oriented
from koopman_core.numerics.recurrence import forced_run

USUAL_RANK = 15
FEWEST_DELAYS = 40
TRIAL_WINDOWS = 20_000
ACTIVE_LEVEL = 0.8  # of the forcing's mean square; for 200,000 unit-norm samples it is the usual 4e-6
CLOSED_SHARE = 0.1  # a chaotic record leaves about half of its last coordinate's change unexplained


@dataclass(frozen=True, eq=False)
class HavokDynamics(DelayDynamics):
    """`operator` advances the linear coordinates v with no forcing u, as a forecast must."""

    kind: ClassVar[str] = "havok"
    forcing_filter: np.ndarray  # (delays * channel,) gives u; zero if the coordinates need no forcing
    driven_step: np.ndarray  # (rank + 2, rank): v[n + 1] = [v[n], u[n], u[n + 1]] @ driven_step
    singular_values: np.ndarray  # of the linear coordinates, then of the forcing if there is one

    @property
    def filters(self) -> np.ndarray:
        """(delays * channel, rank + 1): a window to v and u."""
        return np.column_stack([self.encoder, self.forcing_filter])

    @property
    def shapes(self) -> np.ndarray:
        """(rank + 1, delays, channel): the window that a unit of each of v and u stands for."""
        energies = np.zeros(len(self.operator) + 1)
        energies[: len(self.singular_values)] = self.singular_values**2
        return (self.filters * energies).conj().T.reshape(len(energies), self.memory, -1)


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

    @cached_property
    def _generator(self) -> np.ndarray:
        """[A B] per unit of time."""
        series, dynamics = self._series, self.dynamics
        if not dynamics.forcing_filter.any():
            values, vectors = dynamics.eigenpairs
            logarithm = ((vectors * np.log(values)) @ dynamics.left_vectors).T / self.dt
            return np.pad(logarithm if np.iscomplexobj(series) else logarithm.real, ((0, 0), (0, 1)))
        far_left, left, centre, right, far_right = (series[rows] for rows in self._hankel.followed_rows(4))
        if len(centre) < series.shape[1]:
            raise KoopmanError("too few consecutive windows to take derivatives; use fewer delays")
        slopes = (8 * (right - left) - (far_right - far_left)) / (12 * self.dt)
        return np.linalg.lstsq(centre, slopes[:, :-1])[0].T

    @property
    def A(self) -> np.ndarray:
        """By regressing fourth-order central differences; without forcing, the logarithm of the step map."""
        return self._generator[:, :-1]

    @property
    def B(self) -> np.ndarray:
        return self._generator[:, -1]

    @property
    def singular_values(self) -> np.ndarray:
        return self.dynamics.singular_values

    @property
    def coordinates(self) -> np.ndarray:
        """(window, linear coordinate), each column of unit norm."""
        return self._series[:, :-1]

    @property
    def forcing(self) -> np.ndarray:
        """(window,), of unit norm, or zero if the coordinates need no forcing."""
        return self._series[:, -1]

    def forcing_active(self, level: float = ACTIVE_LEVEL) -> np.ndarray:
        """(window,) whether the squared forcing exceeds `level` times its mean."""
        power = np.abs(self.forcing) ** 2
        return power > level * power.mean()

    def forcing_statistics(self, level: float = ACTIVE_LEVEL) -> ForcingStatistics:
        power = np.abs(self.forcing - self.forcing.mean()) ** 2
        gaussian = 2 if np.iscomplexobj(self.forcing) else 3
        kurtosis = np.mean(power**2) / power.mean() ** 2 - gaussian if power.any() else np.nan
        active = self.forcing_active(level)
        bursts = np.sum(np.diff(self._hankel.starts[active], prepend=-np.inf) > self.dynamics.memory)
        return ForcingStatistics(float(kurtosis), float(active.mean()), int(bursts))

    def replay(self) -> Any:
        """The whole record, from each stretch's first window and the known forcing. This is no forecast.

        Stretches shorter than the window are NaN. Several runs come back as a list.
        """
        states, hankel, dynamics = self.states, self._hankel, self.dynamics
        forcing = hankel.filtered(dynamics.forcing_filter)
        shapes, delays = dynamics.shapes, dynamics.memory
        record = np.full(hankel.values.shape, np.nan, hankel.values.dtype)
        for rows in hankel.stretches():
            first, known = hankel.starts[rows.start], forcing[rows]
            start = hankel.rows(slice(rows.start, rows.start + 1))[0] @ dynamics.encoder
            if known.any():
                path = forced_run(start, dynamics.driven_step[:-2], dynamics.driven_step[-2:], known)
            else:
                path = orbit(start, dynamics.operator, len(known))
            # A window is most accurate at its centre; the first and the last also supply the stretch's ends.
            head, tail = (np.tensordot(np.append(path[i], known[i]), shapes, 1) for i in (0, -1))
            centre = shapes[:, delays // 2]
            middle = path @ centre[:-1] + known[:, None] * centre[-1]
            stretch = np.concatenate([head[: delays // 2], middle, tail[delays // 2 + 1 :]])
            record[first : first + len(stretch)] = stretch
        record = record @ dynamics.channels.conj().T
        edges = np.flatnonzero(np.diff(states.run)) + 1
        runs = list(map(self.labelled, np.split(record, edges), np.split(states.steps, edges)))
        return runs if len(edges) else runs[0]


@dataclass(frozen=True)
class HAVOK(Method):
    """The Hankel matrix's `rank` leading singular vectors: the last one forces a linear system in the rest.

    Coordinates that already form a closed linear system, as those of a sum of tones do, all stay linear.
    By default the window spans the correlation time, with at least 40 delays, and the rank is at most 15.
    """

    name: ClassVar[str] = "havok"
    model_class: ClassVar[type[Model]] = HavokModel
    delays: int | None = None
    rank: int | None = None

    def __post_init__(self) -> None:
        check_counts(delays=self.delays, rank=self.rank)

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
        return (_fit_forced if rank > 1 else _fit_closed)(embedding, svd, rank, reason)

    def _decompose(self, embedding: Embedding) -> tuple[HankelSVD, int, str]:
        svd = hankel_svd(embedding.hankel, self.rank and self.rank + 1)
        return svd, *embedding.choose_rank(svd, self.rank)


def _filters(svd: HankelSVD, rank: int) -> np.ndarray:
    return oriented(svd.basis[:, :rank], svd.hankel.delays) / svd.singular_values[:rank]


def _is_closed(embedding: Embedding, svd: HankelSVD, rank: int) -> bool:
    """Whether the leading coordinates stand apart from the rest and explain their own changes."""
    values = svd.singular_values
    if not rank or (rank < len(values) and values[rank] > values[rank - 1] / 2):
        return False
    sample, filters = embedding.sample_pairs(2000), _filters(svd, rank)
    before = sample[:, : len(filters)] @ filters
    changes = sample[:, -len(filters) :] @ filters - before
    unexplained = changes - before @ np.linalg.lstsq(before, changes)[0]
    largest, left = (np.sum(np.abs(part) ** 2, axis=0).max() for part in (changes, unexplained))
    return bool(left <= CLOSED_SHARE * largest)


def _fit_closed(embedding: Embedding, svd: HankelSVD, rank: int, reason: str) -> HavokDynamics:
    filters = _filters(svd, max(rank, 1))
    coordinates = svd.hankel.times(filters)
    notes = [*rank_notes(rank, reason), "Every coordinate is linear, and the forcing is zero."]
    operator = fit_step(embedding, coordinates, bounded=True)
    return HavokDynamics(
        operator,
        **delay_fields(embedding, filters, coordinates, notes),
        forcing_filter=np.zeros(len(filters)),
        driven_step=np.pad(operator, ((0, 2), (0, 0))),
        singular_values=svd.singular_values[: filters.shape[1]],
    )


def _fit_forced(embedding: Embedding, svd: HankelSVD, rank: int, reason: str) -> HavokDynamics:
    filters = _filters(svd, rank)
    series = svd.hankel.times(filters)
    before, after = (series[rows] for rows in embedding.followed_rows())
    across = before.conj().T @ after
    gram = np.block([[before.conj().T @ before, across], [across.conj().T, after.conj().T @ after]])
    midpoint, direct = (_bounded(fit(gram), gram, len(before)) for fit in (_midpoint_step, _direct_step))
    longest = max(embedding.hankel.stretches(), key=lambda rows: rows.stop - rows.start)
    driven = min(midpoint, direct, key=lambda step: _replay_error(step, series[longest][:TRIAL_WINDOWS]))
    linear = rank - 1
    notes = [*rank_notes(rank, reason), "The last coordinate is the forcing, which a forecast sets to zero."]
    return HavokDynamics(
        midpoint[:linear],
        **delay_fields(embedding, filters[:, :linear], series[:, :linear], notes),
        forcing_filter=filters[:, linear],
        driven_step=driven,
        singular_values=svd.singular_values[:rank],
    )


# A step is a matrix S with v[n + 1] = [v[n], u[n], u[n + 1]] @ S. Each is fitted from the Gram matrix of
# the rows [v[n], u[n], v[n + 1], u[n + 1]].


def _midpoint_step(gram: np.ndarray) -> np.ndarray:
    """Regress changes on midpoints. Neither noise nor the truncation adds false damping to this step."""
    rank = len(gram) // 2
    now, later = np.eye(2 * rank, rank), np.eye(2 * rank, rank, -rank)
    sums, changes = now + later, (later - now)[:, :-1]
    # The forcing only gets what is left: in a joint fit its likeness to v can make the step unstable.
    half = _regress(gram, sums[:, :-1], changes)
    gain = _regress(gram, sums[:, -1:], changes - sums[:, :-1] @ half)
    identity = np.eye(rank - 1)
    return np.vstack([identity + half, gain, gain]) @ np.linalg.pinv(identity - half)


def _direct_step(gram: np.ndarray) -> np.ndarray:
    """The least one-step error. Its damping makes a replay forget old errors, but noise exaggerates it."""
    return _regress(gram, *_step_columns(len(gram) // 2))


def _bounded(step: np.ndarray, gram: np.ndarray, pairs: int) -> np.ndarray:
    linear = step.shape[1]
    inputs, outputs = _step_columns(linear + 1)
    errors = outputs - inputs @ step
    misfit = errors.conj().T @ gram @ errors
    return np.vstack(
        [without_chance_growth(step[:linear], misfit, gram[:linear, :linear], pairs), step[linear:]]
    )


def _replay_error(step: np.ndarray, series: np.ndarray) -> tuple[float, float]:
    """The growth per step, which a short trial could miss, and then the error in the leading coordinate."""
    growth = np.abs(np.linalg.eigvals(step[:-2])).max() - 1
    if growth > 1e-9:
        return float(growth), np.inf
    path = forced_run(series[0, :-1], step[:-2], step[-2:], series[:, -1])
    return 0.0, float(np.linalg.norm(path[:, 0] - series[:, 0]))


def _step_columns(rank: int) -> tuple[np.ndarray, np.ndarray]:
    columns = np.eye(2 * rank)
    return columns[:, [*range(rank), -1]], columns[:, rank:-1]


def _regress(gram: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(inputs.T @ gram @ inputs, inputs.T @ gram @ outputs, rcond=1e-13)[0]
