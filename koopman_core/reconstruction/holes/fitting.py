"""From a record with holes to a validated way of filling them."""

import numpy as np

from koopman_core.reconstruction.holes.estimators import LINEAR, MEAN
from koopman_core.reconstruction.holes.filling import HoleFill, Record
from koopman_core.reconstruction.holes.sampling import Sample, sample_record
from koopman_core.reconstruction.holes.sheet import Timeline
from koopman_core.reconstruction.holes.tiles import Tile, groups_of, scale_of, standardise, tiles_of
from koopman_core.reconstruction.holes.validation import BLEND, Effort, Validation, validate
from koopman_core.series.series import Series

# Up to this many real numbers, a record is one piece. Size alone decides, so that the answer does not
# depend on how the record is stored.
WHOLE_ENTRIES = 2_500_000
# For at most so many holes: the neighbours in kriging, the modes in the low rank, and the least gain that
# earns an estimator its place in the blend.
EFFORTS = (
    (200_000, (40, 40, 0.002)),
    (1_000_000, (20, 40, 0.01)),
    (6_000_000, (16, 40, 0.05)),
    (np.inf, (0, 28, 0.08)),
)


def fit_holes(series: Series, seed: int = 0) -> HoleFill:
    """Learn to fill the missing entries of a series that has an observation at each of its times."""
    snapshots, groups = series.snapshots, groups_of(series)
    times, sensors = snapshots.shape
    parts = 2 if snapshots.dtype.kind == "c" else 1
    timeline = Timeline.of(series.steps, series.run)
    whole = times * sensors * parts <= WHOLE_ENTRIES
    if whole:
        piece = [Tile(number, group.columns, group.shape[1:]) for number, group in enumerate(groups)]
        record = Record(snapshots, timeline, groups, [piece], np.dtype(float))
        patches, _ = record.read(piece, halo=0)
        missing = np.concatenate([np.isnan(patch.values).sum(axis=0).ravel() for patch in patches])
        sample = Sample(patches, [], int(missing[missing < times].sum()))
    else:
        tiles = tiles_of(groups, times * parts)
        record = Record(
            snapshots, timeline, groups, [[tile] for tile in tiles], np.finfo(snapshots.dtype).dtype
        )
        sample = sample_record(snapshots, tiles, np.random.default_rng(seed))

    scales = {
        number: scale_of(
            group, [patch for patch in sample.patches + sample.scattered if patch.group == number]
        )
        for number, group in enumerate(groups)
    }
    validation = None
    if sample.patches and sample.holes:
        sheet = standardise(sample.patches, scales, timeline, np.dtype(float))[0]
        others = np.empty((times, 0))
        if sample.scattered:
            others = standardise(sample.scattered, scales, timeline, np.dtype(float))[0].values
        effort = next(Effort(whole, *effort) for most, effort in EFFORTS if sample.holes * parts <= most)
        validation = validate(sheet, others, parts, effort, seed)
    if validation is None:
        return HoleFill(_unvalidated(sample.holes), {}, record, scales, None)
    return HoleFill(_describe(validation, sample.holes), validation.errors, record, scales, validation.recipe)


def _counted(holes: int) -> str:
    return "1 hole" if holes == 1 else f"{holes:,} holes"


def _unvalidated(holes: int) -> list[str]:
    if not holes:
        return []
    return [
        f"Filled {_counted(holes)} with each sensor's mean: their sensors are constant, "
        "or too little was observed to test anything better."
    ]


def _describe(validation: Validation, holes: int) -> list[str]:
    errors = validation.errors
    shares = sorted(
        (item for item in validation.shares.items() if item[1] > 0.005), key=lambda item: -item[1]
    )
    chosen = ", ".join(f"{name} ({share:.0%})" for name, share in shares) if len(shares) > 1 else shares[0][0]
    sentences = [
        f"Filled {_counted(holes)} by {chosen}.",
        f"On {validation.entries:,} observed values hidden like the holes, the error was "
        f"{errors[BLEND]:.2g} of the fluctuation; linear interpolation's was {errors[LINEAR]:.2g}.",
    ]
    if errors[BLEND] > errors[MEAN] * (0.98 - 0.5 / np.sqrt(validation.entries)):
        sentences.append("Filling the holes showed no skill over the mean.")
    return sentences
