"""Deep HAVOK (Yang et al. 2022): HAVOK's linear system, with its forcing predicted by a network."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.dynamics import Dynamics
from koopman_core.methods.embedding import WIDEST_WINDOW, above_noise, correlation_time
from koopman_core.methods.learned.channels import Channels, leading_channels
from koopman_core.methods.learned.forcing import LINEAR, VALID_ERROR, ClosedLoop, Design, Regression, Trials
from koopman_core.methods.learned.method import LearnedMethod
from koopman_core.methods.states import States
from koopman_core.numerics.hankel import Hankel, HankelSVD, hankel_svd
from koopman_core.progress import track
from koopman_core.selection.folds import held_out_blocks

MOST_RANK, FEWEST_PAIRS = 64, 20
TRIALS, HORIZON, LONGEST_TRIAL = 32, 25, 8000  # the horizon is in correlation times, its limit in steps
JITTERS, PENALTIES = (0.0, 3e-6, 3e-5, 3e-4, 3e-3), (1e-12, 1e-10, 1e-7, 1e-4, LINEAR)
CLEAR_GAIN = 0.9  # the share of the validation error that another design must get below


@dataclass(frozen=True, eq=False)
class DeepHavokDynamics(Channels, ClosedLoop, Dynamics):
    kind: ClassVar[str] = "deep-havok"

    valid_steps: int  # the median on held-out snapshots
    tested_steps: int  # the length of those tests

    @property
    def memory(self) -> int:
        return len(self.filters) // len(self.axes)

    def advance(self, history: np.ndarray, steps: int) -> np.ndarray:
        coordinates = self.encode(history).reshape(1, -1) @ self.filters
        path = np.empty((steps, coordinates.shape[1]))
        for step in range(steps):
            path[step] = coordinates = self.step(coordinates)
        return self.decode(path @ self.newest)

    def notes(self) -> list[str]:
        rank, forcings = self.filters.shape[1], self.readout.shape[1]
        span = "all" if self.valid_steps == self.tested_steps else f"{self.valid_steps} of"
        return [
            f"Used {self.memory} delays and rank {rank}, of which the network predicts the last {forcings}.",
            f"Held-out forecasts typically stayed within {VALID_ERROR} of the fluctuation for {span} "
            f"{self.tested_steps} steps{': no skill over the mean' if self.valid_steps < 2 else ''}.",
        ]


@dataclass(frozen=True, kw_only=True)
class DeepHAVOK(LearnedMethod):
    """The last `forcings` of `rank` delay coordinates are a network's output, and drive the others linearly.

    Settings that are left out are chosen by free runs in the record's last fifth, which the fit never sees.
    """

    name: ClassVar[str] = "deep-havok"

    delays: int | None = None
    rank: int | None = None
    forcings: int | None = None

    def __post_init__(self) -> None:
        self._check("delays", 2, WIDEST_WINDOW)
        self._check("rank", 2, MOST_RANK)
        self._check("forcings", 1, (self.rank or MOST_RANK) - 1)
        super().__post_init__()

    def learn(self, states: States) -> DeepHavokDynamics:
        channels = leading_channels(states)
        signal = channels.encode(states.values)
        early = replace(states, values=signal).subset(
            ~held_out_blocks(np.arange(len(states)), len(states), 5, (4,))
        )
        correlation = correlation_time(early)
        counts = self._delay_counts(early, correlation)
        trials = _trials(signal, states, len(early), counts[-1], correlation)
        svds = {
            count: hankel_svd(Hankel(early.values, count, early.window_starts(count)), floor=1e-7)
            for count in counts
        }
        regression = self._chosen(svds, trials)
        training = self._training()
        (layer,) = training.train(
            training.regression_loss,
            (regression.random_layer(self.seed),),
            regression.training_data(),
            lambda parameters: trials.error(regression.solve(parameters[0])),
            rounds=10,
        )
        loop = regression.solve(layer)
        return DeepHavokDynamics(
            **vars(channels), **vars(loop), valid_steps=trials.valid_steps(loop), tested_steps=trials.horizon
        )

    def _delay_counts(self, early: States, correlation: int) -> list[int]:
        widest = WIDEST_WINDOW // early.values.shape[1]
        if self.delays and self.delays > widest:
            raise KoopmanError(f"deep-havok takes at most {widest} delays of this many sensors; use fewer")
        spans = np.maximum(correlation * np.array([0.35, 0.7, 1.5, 3, 8]), [2, 4, 6, 10, 20]).astype(int)
        longest = max(int(np.bincount(early.stretch_ids()).max()) // 3, 2)
        shortest = -(-(self.rank or 2) // early.values.shape[1])
        counts = (
            [self.delays]
            if self.delays
            else np.unique(spans.clip(shortest, min(longest, widest // 2))).tolist()
        )
        counts = [count for count in counts if len(early.window_starts(count + 1)) >= FEWEST_PAIRS]
        if not counts:
            raise KoopmanError(
                f"deep-havok needs {FEWEST_PAIRS} windows of {(self.delays or 2) + 1} consecutive snapshots "
                "to train on, and more to hold out; use fewer delays or the method auto"
            )
        return counts

    def _designs(self, svd: HankelSVD) -> Iterator[Design]:
        """Ranks that reach down to two levels and to the noise, with two forcings for each channel."""
        sizes, (_, channels) = svd.singular_values / svd.singular_values[0], svd.hankel.values.shape
        levels = [int((sizes > level).sum()) for level in (3e-3, 3e-4, 1e-7)]
        spanned = levels.pop()
        usual = min(10 + 6 * channels, MOST_RANK)
        noise = above_noise(np.pad(sizes, (0, min(svd.hankel.shape) - len(sizes))), svd.hankel.shape)
        ranks = [self.rank] if self.rank else [min(rank, usual) for rank in (*levels, noise)]
        for rank in sorted({min(max(rank, (self.forcings or 1) + 1), spanned) for rank in ranks}):
            yield Design(
                svd.hankel.delays, rank, max(min(self.forcings or min(2 * channels, rank // 2), rank - 1), 1)
            )

    def _chosen(self, svds: dict[int, HankelSVD], trials: Trials) -> Regression:
        """The best window and rank, then one setting at a time."""

        def regression(design: Design) -> Regression:
            return Regression.of(svds[design.delays], design, self.seed)

        @cache
        def error(design: Design) -> float:
            problem = regression(design)
            return trials.error(problem.solve(problem.random_layer(self.seed)))

        def improved(design: Design, options: list[Design]) -> Design:
            best = min(options, key=error)
            return best if error(best) < CLEAR_GAIN * error(design) else design

        shapes = [design for svd in svds.values() for design in self._designs(svd)]
        best = min(track(shapes, "Choosing delays and rank"), key=error)
        for _ in track(range(2), "Choosing the forcing"):
            best = improved(best, [replace(best, jitter=jitter) for jitter in JITTERS])
            if not self.forcings:
                counts = {1, best.rank // 2, 2 * best.rank // 3, best.rank - 2} - {0, -1}
                best = improved(best, [best, *(replace(best, forcings=count) for count in sorted(counts))])
            best = improved(best, [replace(best, penalty=penalty) for penalty in PENALTIES])
        linear = [replace(design, jitter=0.0, penalty=LINEAR) for design in (best, *shapes[-3:])]
        return regression(improved(best, linear))


def _trials(signal: np.ndarray, states: States, first: int, delays: int, correlation: int) -> Trials:
    """Runs whose every step lies from row `first` on, at most half as long as those rows allow."""
    ids = states.stretch_ids()
    rows = np.arange(first, len(states))
    rows = rows[ids[rows - delays] == ids[rows]]
    if not len(rows):
        raise KoopmanError(
            f"deep-havok validates on the last fifth of the record, which has no {delays + 1} consecutive "
            "snapshots; use fewer delays, or fill the gaps first"
        )
    room = np.searchsorted(ids, ids[rows], side="right") - rows
    horizon = min(HORIZON * correlation + 20, LONGEST_TRIAL, (int(room.max()) + 1) // 2)
    rows = rows[room >= horizon]
    return Trials(signal, np.unique(rows[np.linspace(0, len(rows) - 1, TRIALS).astype(int)]), horizon)
