"""Spectral proper orthogonal decomposition (Towne, Schmidt and Colonius 2018), by Welch's blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, ClassVar, NoReturn

import numpy as np
import pandas as pd
import xarray as xr
from scipy.fft import fft, rfft
from scipy.sparse import csr_array
from scipy.special import gammainccinv

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.model import Model
from koopman_core.methods.pairs import check_counts
from koopman_core.methods.preparation import prepare
from koopman_core.methods.states import States
from koopman_core.methods.survey import Survey
from koopman_core.numerics.windows import run_edges
from koopman_core.series.basis import SnapshotBasis, weighted
from koopman_core.series.build import as_series
from koopman_core.series.layout import Output
from koopman_core.series.reduction import Reduction, is_narrow, reduce_snapshots
from koopman_core.series.series import Coverage
from koopman_core.series.snapshots import Snapshots

SHORTEST_BLOCK, LONGEST_DEFAULT_BLOCK = 8, 1024
TRANSFORMED_ENTRIES = 2**18


@dataclass(frozen=True, eq=False)
class SpectralModes(Dynamics):
    kind: ClassVar[str] = "spod"
    cycles: np.ndarray  # (frequency,) per step; for a real record those from 0 to 1/2
    energies: np.ndarray  # (frequency, mode) variance for each cycle per step
    shapes: np.ndarray  # (frequency, kept mode, coordinate) of unit length
    block: int
    blocks: int
    independent_blocks: float
    is_real: bool

    def advance(self, history: np.ndarray, steps: int) -> NoReturn:
        raise KoopmanError("spod describes a spectrum and cannot forecast; use the method auto for that")

    @property
    def resolution(self) -> float:
        return 2 * np.pi / self.block

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        """The frequency of each eigenvalue, and its sign: a real record's have conjugates."""
        every = np.arange(len(self.cycles))
        paired = every[(self.cycles > 0) & (self.cycles < 0.5) & self.is_real]
        return np.append(every, paired), np.append(np.ones(len(every)), -np.ones(len(paired)))

    @property
    def shares(self) -> np.ndarray:
        return self.energies[self._members[0], 0] / max(self.energies.sum(), 1e-300)

    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The leading mode at each frequency, with the variance of its bin."""
        index, sign = self._members
        variances = self.energies[index, 0] / self.block / np.bincount(index)[index]
        modes = self.shapes[index, 0] * np.sqrt(variances)[:, None]
        return np.exp(2j * np.pi * sign * self.cycles[index]), np.where(
            sign[:, None] > 0, modes, modes.conj()
        )

    def notes(self) -> list[str]:
        return [f"Averaged {self.blocks} blocks of {self.block} snapshots, each under a Hamming window."]


@dataclass(frozen=True, eq=False, repr=False)
class SPODModel(Model):
    dynamics: SpectralModes
    find_record: Callable[[], Reduction] | None = None  # if the basis holds only the modes

    @cached_property
    def _with_record(self) -> "SPODModel":
        """The same model, with the record's principal coordinates ahead of the modes in its basis."""
        assert self.find_record is not None
        record, own = self.find_record(), self.frame.basis
        assert isinstance(own, SnapshotBasis) and isinstance(record.basis, SnapshotBasis)
        basis = replace(own, weights=np.vstack([record.basis.weights, own.weights]))  # type: ignore[list-item]
        states = replace(self.states, values=record.coordinates, resolution=record.resolution)
        shapes = np.pad(self.dynamics.shapes, ((0, 0), (0, 0), (states.values.shape[1], 0)))
        dynamics, frame = replace(self.dynamics, shapes=shapes), replace(self.frame, basis=basis)
        return replace(
            self, dynamics=dynamics, states=states, frame=frame, survey=Survey(states), find_record=None
        )

    @cached_property
    def verdicts(self) -> dict[str, Any]:
        return self._with_record.verdicts if self.find_record else super().verdicts

    def density(self) -> pd.DataFrame:
        return self._with_record.density() if self.find_record else super().density()

    def energies(self) -> xr.Dataset:
        """`energy` (frequency, mode), as variance for each unit of frequency summed over the sensors.

        `lower` and `upper` bound its 95% confidence interval.
        """
        spod, dims = self.dynamics, ("frequency", "mode")
        energy, count = spod.energies * self.dt, spod.independent_blocks
        lower, upper = (energy * count / gammainccinv(count, tail) for tail in (0.025, 0.975))
        return xr.Dataset(
            {"energy": (dims, energy), "lower": (dims, lower), "upper": (dims, upper)},
            {"frequency": spod.cycles / self.dt, "mode": np.arange(energy.shape[1])},
        )

    def modes_at(self, frequency: float) -> Any:
        """(mode, *space): the orthonormal modes at the nearest frequency, strongest first."""
        shapes = self.dynamics.shapes[np.abs(self.dynamics.cycles - frequency * self.dt).argmin()]
        rows = xr.Dataset(coords={"mode": np.arange(len(shapes))})
        output = Output("", lambda dtype: np.result_type(dtype, np.complex64))
        return self.frame.layout.unwrap(self._lifted(shapes, rows, "mode", output).load())


@dataclass(frozen=True)
class Blocks:
    """Takes (snapshot, column) values to each block's Fourier coefficients."""

    gather: csr_array  # (position * block, snapshot); it bridges short gaps with straight lines
    length: int
    hop: int
    is_real: bool

    @classmethod
    def of(cls, states: States, length: int, overlap: float) -> "Blocks":
        hop, edges, places = max(length - int(np.ceil(overlap * length)), 1), run_edges(states.run), []
        for first, stop in zip(edges[:-1], edges[1:], strict=True):
            steps, start = states.steps[first:stop] - states.steps[first], 0.0
            while start + length - 1 <= steps[-1] + 1e-6:
                low, high = np.searchsorted(steps, [start + 1e-6, start + length - 1 - 1e-6])
                long_gaps = np.flatnonzero(np.diff(steps[low - 1 : high + 1]) > 1.5 + length / 16)
                if len(long_gaps):
                    start = steps[low + long_gaps[-1]]
                    continue
                rows = np.arange(low - 1, min(high + 1, len(steps)))
                places.append(np.interp(start + np.arange(length), steps[rows], first + rows))
                start += hop
        place = np.transpose(places).ravel()
        below, index = np.minimum(place.astype(int), len(states) - 2), np.arange(len(place))
        entries = (
            np.append(1 - (place - below), place - below),
            (np.tile(index, 2), np.append(below, below + 1)),
        )
        gather = csr_array(entries, (len(place), len(states)))
        gather.eliminate_zeros()
        return cls(gather, length, hop, np.isrealobj(states.values))

    def __len__(self) -> int:
        return self.gather.shape[0] // self.length

    @property
    def cycles(self) -> np.ndarray:
        return (np.fft.rfftfreq if self.is_real else np.fft.fftfreq)(self.length)

    @property
    def window(self) -> np.ndarray:
        """Scaled so that squared coefficients sum, over the blocks, to a two-sided density."""
        window = np.hamming(self.length)
        return window / np.sqrt(len(self) * window @ window)

    @property
    def independent(self) -> float:
        """Welch's equivalent number of blocks that do not overlap."""
        shifts = np.arange(self.hop, self.length, self.hop)[: len(self) - 1]
        shared = np.array([self.window[:-shift] @ self.window[shift:] for shift in shifts]) * len(self)
        return float(len(self) / (1 + 2 * np.sum((1 - shifts / self.hop / len(self)) * shared**2)))

    def transform(self, values: np.ndarray) -> np.ndarray:
        """(frequency, block, column) of the values less their mean."""
        blocks = (self.gather @ (values - values.mean(axis=0))).reshape(self.length, len(self), -1)
        blocks *= self.window[:, None, None]
        return (rfft if self.is_real else fft)(blocks, axis=0)

    def grams(self, values: np.ndarray) -> np.ndarray:
        """(frequency, block, block) inner products, which add up over columns."""
        width = max(TRANSFORMED_ENTRIES // self.gather.shape[0], len(self))
        parts = (
            self.transform(values[:, first : first + width]) for first in range(0, values.shape[1], width)
        )
        return reduce(np.add, (part @ part.conj().swapaxes(1, 2) for part in parts))

    def weights(self, combinations: np.ndarray) -> np.ndarray:
        """(frequency * mode, snapshot): what (frequency, mode, block) sums of coefficients take of each."""
        waves = np.exp(-2j * np.pi * np.outer(self.cycles, np.arange(self.length))) * self.window
        spread, each = self.gather.T.tocsr(), zip(combinations, waves, strict=True)
        weights = np.concatenate([(spread @ np.kron(wave[:, None], rows.T)).T for rows, wave in each])
        return weights - weights.mean(axis=1, keepdims=True)


@dataclass(frozen=True)
class SPOD(Method):
    """At each frequency, the eigenvectors of the cross-spectral density, from blocks of `block` snapshots.

    By default a block is the power of two that gives 15 to 30 of them, up to 1,024. `rank` modes are kept
    at each frequency, and the energies of all.
    """

    name: ClassVar[str] = "spod"
    model_class: ClassVar[type[Model]] = SPODModel
    block: int | None = None
    overlap: float = 0.5
    rank: int = 3

    def __post_init__(self) -> None:
        check_counts(block=self.block, rank=self.rank)
        if self.block is not None and self.block < 4:
            raise KoopmanError(f"a block must have at least 4 snapshots, not {self.block}")
        if not 0 <= self.overlap <= 0.9:
            raise KoopmanError(f"overlap is a share of a block, from 0 to 0.9, not {self.overlap}")

    def resolved_rank(self) -> int | None:
        return 0

    def residuals(self, dynamics: Dynamics, states: States) -> np.ndarray:
        """Its frequencies are a grid, and no eigenvalues."""
        return np.full(len(dynamics.spectrum()[0]), np.nan)

    def learn(self, states: States) -> SpectralModes:
        blocks = self._blocks(states)
        coefficients = blocks.transform(states.values)
        if len(blocks) > states.values.shape[1]:
            energies, vectors = _descending(coefficients.swapaxes(1, 2) @ coefficients.conj())
            return self._modes(blocks, energies, vectors[:, :, : self.rank].swapaxes(1, 2))
        energies, combinations = self._combinations(coefficients @ coefficients.conj().swapaxes(1, 2))
        return self._modes(blocks, energies, combinations @ coefficients)

    def fit(self, snapshots: Any, times: Any = None, **reading: Any) -> Any:
        """Wide data is read once, for the Gram matrix of the blocks at each frequency."""
        series = as_series(snapshots, times, **reading)
        if is_narrow(series.snapshots):
            return super().fit(series)
        observed = series.subset(series.coverage.rows)
        notes: tuple[str, ...] = ()
        if observed.coverage.holes:
            from koopman_core.methods.completion import completed

            notes = (f"Filled {observed.coverage.holes:,} missing values first.",)
            observed = completed(observed, 0).series
        # Only the times and labels are needed now. Principal coordinates wait for the verdict.
        stored, count = observed.snapshots.guarded(), len(observed.times)
        blank = (
            Snapshots.of(np.zeros((count, 1), stored.dtype)),
            Coverage(np.ones(count, bool), np.ones(1, bool), 0),
        )
        prepared = prepare(replace(observed, factors=None).with_snapshots(*blank), self)
        blocks, factors = self._blocks(prepared.states), observed.factors
        grams = stored.map(lambda part, at: blocks.grams(weighted(part, factors, at)), "Spectral POD")
        energies, combinations = self._combinations(reduce(np.add, grams))
        # The modes are the basis. Their weights sum to 0, so the first snapshot drops out of the differences.
        weights = blocks.weights(combinations)
        weights[:, 0] = 0
        shapes = np.eye(len(weights), dtype=complex)
        if blocks.is_real:
            weights, shapes = np.vstack([weights.real, weights.imag]), np.hstack([shapes, 1j * shapes])
        basis = SnapshotBasis(stored, weights, factors)
        frame = replace(prepared.frame, basis=basis)
        dynamics = self._modes(blocks, energies, shapes.reshape(*combinations.shape[:2], -1))
        model = self._wrapped(replace(prepared, frame=frame, notes=notes), dynamics)
        assert isinstance(model, SPODModel)
        return replace(model, find_record=partial(_reduced, basis, observed.coverage.sensors))

    def _blocks(self, states: States) -> Blocks:
        length = self.block or int(
            np.clip(2 ** int(np.log2(len(states) / 8)), SHORTEST_BLOCK, LONGEST_DEFAULT_BLOCK)
        )
        blocks = Blocks.of(states, length, self.overlap)
        # Long gaps and short runs leave room only for shorter blocks.
        while not self.block and length > SHORTEST_BLOCK and len(blocks) * length < len(states):
            blocks = Blocks.of(states, length := length // 2, self.overlap)
        if len(blocks) < 2:
            raise KoopmanError(
                f"spod needs two blocks of {length} snapshots without a long gap, and has {len(blocks)}; "
                "choose a shorter block, or the method auto"
            )
        return blocks

    def _combinations(self, grams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Energies, and the (frequency, mode, block) weights that make modes of unit length."""
        energies, vectors = _descending(grams)
        sizes = np.sqrt(np.maximum(energies[:, : self.rank, None], 1e-28 * energies.max() + 1e-300))
        return energies, vectors[:, :, : self.rank].conj().swapaxes(1, 2) / sizes

    def _modes(self, blocks: Blocks, energies: np.ndarray, shapes: np.ndarray) -> SpectralModes:
        sides = 1 + blocks.is_real * (blocks.cycles % 0.5 != 0)
        energies = energies * sides[:, None]
        return SpectralModes(
            blocks.cycles, energies, shapes, blocks.length, len(blocks), blocks.independent, blocks.is_real
        )


def _reduced(basis: SnapshotBasis, live: np.ndarray) -> Reduction:
    return reduce_snapshots(basis.snapshots, live, basis.factors, 0)


def _descending(grams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(grams)
    return values[:, ::-1].clip(min=0), vectors[:, :, ::-1]
