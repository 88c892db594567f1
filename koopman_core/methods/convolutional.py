"""Convolutional coordinates (Kamb et al. 2020): delay windows projected on an orthonormal basis."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.base import Method
from koopman_core.methods.delay_dynamics import DelayDynamics, DelayModel
from koopman_core.methods.embedding import Embedding, correlation_time
from koopman_core.methods.hankel import fit_filtered, principal_filters
from koopman_core.methods.model import Model
from koopman_core.methods.pairs import check_counts
from koopman_core.methods.states import States
from koopman_core.numerics import delay_bases
from koopman_core.numerics.hankel import GRAM_LIMIT, oriented

FIXED_BASES = {
    "legendre": (delay_bases.legendre_functions, delay_bases.legendre_generator),
    "fourier": (delay_bases.fourier_functions, delay_bases.fourier_generator),
}
USUAL_TERMS = 17
FEWEST_DELAYS = 40


@dataclass(frozen=True, eq=False)
class ConvolutionalDynamics(DelayDynamics):
    kind: ClassVar[str] = "convolutional"
    filters: np.ndarray  # (delays * channel, coordinate): a window to its convolutional coordinates
    generator: np.ndarray  # their analytic dw/dt = generator @ w, per unit of time


@dataclass(frozen=True, eq=False, repr=False)
class ConvolutionalModel(DelayModel):
    dynamics: ConvolutionalDynamics

    @property
    def generator(self) -> np.ndarray:
        """A in dw/dt = A w, from the basis alone. With several channels, term is the slower index."""
        return self.dynamics.generator

    @property
    def coordinates(self) -> np.ndarray:
        """(window, coordinate) values of w."""
        return self._hankel.times(self.dynamics.filters)


@dataclass(frozen=True)
class Convolutional(Method):
    """Windows of `delays` snapshots, projected on `rank` functions of the basis svd, legendre or fourier.

    `model.generator` is the basis's analytic generator. Eigenvalues and forecasts come from DMD on the
    coordinates, because a truncated Legendre or Fourier generator knows nothing of the signal, and the
    SVD's loses digits to noise and coarse steps. `dictionary` is the command line's name for `basis`.
    """

    name: ClassVar[str] = "convolutional"
    model_class: ClassVar[type[Model]] = ConvolutionalModel
    basis: str = "svd"
    delays: int | None = None
    rank: int | None = None
    dictionary: str | None = None

    def __post_init__(self) -> None:
        check_counts(delays=self.delays, rank=self.rank)
        if self.dictionary is not None:
            if self.basis not in ("svd", self.dictionary):
                raise KoopmanError("dictionary is another name for basis; give only one of them")
            object.__setattr__(self, "basis", self.dictionary)
        if self.basis not in ("svd", *FIXED_BASES):
            raise KoopmanError(f"convolutional takes the basis svd, legendre or fourier, not {self.basis!r}")

    def learn(self, states: States) -> ConvolutionalDynamics:
        if self.basis == "svd":
            embedding = Embedding.of(states, self.delays, self.rank).with_delays(self.name)
            encoder, notes = principal_filters(embedding, self.rank)
            delays = embedding.hankel.delays
            filters = oriented(_polished(encoder, embedding), delays)
            generator = delay_bases.sampled_generator(
                filters.conj().reshape(delays, -1, len(filters.T)), states.dt
            )
            filters = filters * np.sqrt(states.dt)
        else:
            # About two periods: a longer window holds more waves than the first terms can follow.
            longest = max(12 * correlation_time(states), FEWEST_DELAYS, 2 * (self.rank or 0))
            embedding = Embedding.of(states, self.delays, None, longest).with_delays(self.name)
            filters, generator, remark = self._fixed_basis(embedding)
            encoder, notes = _principal_within(embedding, filters)
            notes.insert(0, remark)
        fitted = fit_filtered(embedding, encoder, notes, bounded=self.rank is None or self.basis != "svd")
        return ConvolutionalDynamics(**fitted.to_arrays(), filters=filters, generator=generator)

    def _fixed_basis(self, embedding: Embedding) -> tuple[np.ndarray, np.ndarray, str]:
        delays, dt = embedding.hankel.delays, embedding.states.dt
        terms = min(self.rank or USUAL_TERMS, delays)
        remark = f"Used {terms} {self.basis.title()} functions"
        remark += (
            f": {self.rank} were asked for, but a window has only {delays} samples."
            if terms < (self.rank or 0)
            else "."
        )
        functions, generator = FIXED_BASES[self.basis]
        each_channel = np.eye(embedding.channels.shape[1])
        return (
            np.kron(delay_bases.projection_filters(functions, delays, terms, dt), each_channel),
            np.kron(generator(terms, (delays - 1) * dt / 2), each_channel),
            remark,
        )


def _polished(encoder: np.ndarray, embedding: Embedding) -> np.ndarray:
    """The encoder's directions at unit length, corrected by what they leave of the windows if some are weak.

    An SVD leaves rounding / σ of roughness in a direction, which differentiation magnifies. The remainder
    H − HBB* is small, so its regression on the coordinates finds that roughness without cancellation.
    """
    lengths = np.linalg.norm(encoder, axis=0)
    basis = encoder / lengths
    if lengths.min() > GRAM_LIMIT * lengths.max():
        return basis
    hankel = embedding.hankel
    correction = np.zeros_like(basis)
    for _, block in replace(hankel, starts=hankel.starts[embedding.followed_rows()[0]]).blocks():
        scores = block @ basis
        correction += (block - scores @ basis.conj().T).conj().T @ scores
    return np.linalg.qr(basis + correction * lengths**2)[0]


def _principal_within(embedding: Embedding, filters: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The combinations of `filters` that hold signal. Real data gets real ones, to keep pairs conjugate."""
    hankel = embedding.hankel
    if np.iscomplexobj(filters) and not np.iscomplexobj(hankel.values):
        filters = np.hstack([filters.real, filters.imag])
    span, sizes, _ = np.linalg.svd(filters, full_matrices=False)
    return principal_filters(embedding, None, span[:, sizes > 1e-10 * sizes[0]])
