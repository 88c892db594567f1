"""Hankel DMD: exact DMD on delay windows."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from koopman_core.methods.base import Method
from koopman_core.methods.delay_dynamics import DelayDynamics, delay_fields, fit_step, rank_notes
from koopman_core.methods.embedding import Embedding
from koopman_core.methods.pairs import check_counts
from koopman_core.methods.states import States
from koopman_core.numerics.hankel import Hankel, hankel_svd

FLOOR = 1e-11  # weaker directions than this share of the largest give eigenvalues with few digits


@dataclass(frozen=True)
class HankelDMD(Method):
    """The best linear map between consecutive windows of `delays` snapshots, on `rank` singular vectors.

    By default a window is a third of the record, up to 512 values, the rank is what stands above noise,
    and growth that noise can explain is removed. With a given rank the map is plain least squares.
    """

    name: ClassVar[str] = "hankel"
    delays: int | None = None
    rank: int | None = None

    def __post_init__(self) -> None:
        check_counts(delays=self.delays, rank=self.rank)

    def learn(self, states: States) -> DelayDynamics:
        embedding = Embedding.of(states, self.delays, self.rank)
        encoder, notes = principal_filters(embedding, self.rank)
        return fit_filtered(embedding, encoder, notes, bounded=self.rank is None)


def principal_filters(
    embedding: Embedding, rank: int | None, span: np.ndarray | None = None
) -> tuple[np.ndarray, list[str]]:
    """Filters that give the windows with a successor orthonormal coordinates, and notes on their number.

    With `span`, they are combinations of its orthonormal columns.
    """
    hankel = embedding.hankel
    followed = replace(hankel, starts=hankel.starts[embedding.followed_rows()[0]])
    if span is None:
        svd = hankel_svd(followed, rank, FLOOR)
    else:
        svd = hankel_svd(Hankel.of(followed.times(span), 1), rank, FLOOR)
        svd = replace(svd, basis=span @ svd.basis)
    rank, reason = embedding.choose_rank(svd, rank, FLOOR)
    kept = slice(max(rank, 1))
    scales = np.where(svd.singular_values[kept] > 0, svd.singular_values[kept], 1)
    return svd.basis[:, kept] / scales, rank_notes(rank, reason)


def fit_filtered(embedding: Embedding, encoder: np.ndarray, notes: list[str], bounded: bool) -> DelayDynamics:
    coordinates = embedding.hankel.times(encoder)
    operator = fit_step(embedding, coordinates, bounded)
    return DelayDynamics(operator, **delay_fields(embedding, encoder, coordinates, notes))
