"""The spectral lines of real runs: those that stand above the local background, allowing for the search."""

from dataclasses import replace

import numpy as np
from scipy.special import digamma, gammainccinv

from koopman_core.numerics.exponentials import Run
from koopman_core.numerics.line_fit import TREND_GROWTH, LineFit, Lines
from koopman_core.numerics.periodogram import (
    NEIGHBOURS,
    Sampling,
    chance_of,
    independent_channels,
    running_median,
    total_power,
)
from koopman_core.numerics.red_noise import RedNoise

FALSE_ALARMS = 0.01  # for each record
TRIALS_PER_BIN = 3.5  # a search between the bins finds higher peaks than one on them
FEWEST_CYCLES = 2.5
LEAST_CONTRAST = 2.0  # with many channels, even a bend in the background would be significant
MOST_LINES, MOST_REJECTIONS = 200, 10
DECAYS = (0.0, 8.0, 40.0)  # e-foldings over the record of the waves that are searched for
FAINT, FAINT_TRIALS = 1e-7, 10_000
CLEAR_TREND, CLEAR_GROWTH = 5.0, 3.0  # standard deviations


def find_lines(runs: list[Run], floor: float) -> Lines:
    """Times count from 0 in each run, longest run first. A sum of squares below `floor` is rounding."""
    sampling = Sampling([times for times, _ in runs], RedNoise.fitted(runs))
    lines = Lines.none(sampling, [values for _, values in runs]).plus(np.zeros(1, complex), np.zeros(1, bool))
    rejected: list[float] = []
    accepted: list[float] = []
    most = min(MOST_LINES, len(runs[0][0]) // 4)
    while len(accepted) < most and sum(np.sum(each**2) for each in lines.remainders) > floor:
        done, starts = len(accepted), _candidates(lines, [*rejected, *accepted])
        for start in starts:
            if (exponent := _tested(lines, start)) is None:
                rejected.append(start.imag)
            else:
                lines = lines.plus(np.array([exponent]), np.zeros(1, bool))
                accepted.append(start.imag)
        if len(accepted) > done:
            lines = _without_needless(reweighted(lines))
            # A line may have failed only because of a stronger one beside it.
            added = np.array(accepted[done:])
            rejected = [a for a in rejected if np.abs(added - a).min() > NEIGHBOURS * sampling.bin]
        elif not starts or len(rejected) > MOST_REJECTIONS + len(accepted):
            break
    return _with_trend(_with_clear_growth(lines))


def reweighted(lines: Lines) -> Lines:
    """Refitted, under the noise that the lines now leave."""
    times = lines.sampling.times
    noise = RedNoise.fitted(list(zip(times, lines.remainders, strict=True)))
    same = noise == lines.sampling.noise
    return (lines if same else replace(lines, sampling=Sampling(times, noise))).refitted(iterations=3)


def noise_along(lines: Lines, reach: int = 20) -> np.ndarray:
    """For each line, the variance of the whitened noise near its frequency and along its mode."""
    levels = []
    for exponent, ordinate in zip(lines.exponents, lines.ordinates, strict=True):
        bins = np.concatenate(lines.sampling.flanks(exponent.imag, reach, 0.5))
        along = lines.transform[bins] @ ordinate.conj() / max(np.linalg.norm(ordinate), 1e-300)
        levels.append(np.sum(np.abs(along) ** 2) / max(len(bins) - 1, 1))
    return np.array(levels)


def _candidates(lines: Lines, rejected: list[float]) -> list[complex]:
    """Peaks worth a test, strongest first. Much weaker ones wait, since they may be sidelobes."""
    sampling = lines.sampling
    channels = independent_channels(lines.transform[1:])
    level = running_median(lines.power, int(NEIGHBOURS * sampling.stride))
    least = gammainccinv(channels, 0.3 / len(level)) / gammainccinv(channels, 0.5)
    taken = np.append(lines.exponents.imag, rejected)
    found = []
    for decay in DECAYS:
        angles, power = sampling.scan(lines.whitened, -decay / sampling.span)
        padded = np.pad(power, 1)
        peaks = (power >= padded[:-2]) & (power > padded[2:]) & (angles * sampling.span > 4 * decay)
        peaks &= angles > FEWEST_CYCLES * sampling.bin
        peaks &= power > least * (1 + 0.5 * (decay > 0)) * np.interp(angles, sampling.angles, level)
        found += [
            (power[index], complex(-decay / sampling.span, angles[index]))
            for index in np.flatnonzero(peaks)
            if np.abs(taken - angles[index]).min() > (0.8 + decay / 8) * sampling.bin
        ]
    found.sort(key=lambda peak: -peak[0])
    starts: list[complex] = []
    for strength, start in found[: 4 * NEIGHBOURS]:
        apart = (
            abs(start.imag - other.imag) > 3 * sampling.bin - start.real - other.real for other in starts
        )
        if strength > 0.1 * found[0][0] and all(apart):
            starts.append(start)
    return starts[:NEIGHBOURS]


def _tested(lines: Lines, start: complex) -> complex | None:
    """The line near `start`, if it is significant: steady if that will do, and otherwise decaying."""
    sampling = lines.sampling
    if sampling.on_grid and np.pi - start.imag < 0.4 * sampling.bin:
        start = complex(start.real, np.pi)

    def fitted(exponent: complex, damped: bool) -> LineFit:
        first = LineFit.of(np.array([exponent]), sampling, lines.whitened)
        return first.refined(np.array([damped]), lines.whitened, 8 if damped else 4)

    steady = fitted(1j * start.imag, False)
    explained, trials = sum(np.sum(each**2) for each in lines.whitened) - steady.misfit, [(steady, 1)]
    descent = steady.normal_equations[1]
    if start.real or descent @ steady.covariance(np.ones(1, bool)) @ descent > 0.05 * explained:
        free = fitted(start, True)
        trials = [(free, 10)] * bool(steady.misfit - free.misfit > 0.1 * explained) + trials
    # Far below the rest of the noise lies a filter's stop band, whose ripples need a stricter test.
    faint = total_power(steady.amplitudes[0]) < FAINT * sum(
        each.var(axis=0).sum() for each in lines.remainders
    )
    for fit, searches in trials:
        searches *= FAINT_TRIALS if faint else 1
        exponent = fit.exponents[0]
        apart = np.abs(lines.exponents - exponent).min() > 0.7 * sampling.bin
        cycles = exponent.imag > max((FEWEST_CYCLES - 0.2) * sampling.bin, 4 * abs(exponent.real))
        if (
            apart
            and cycles
            and _chance(fit) * searches * TRIALS_PER_BIN * len(sampling.angles) < FALSE_ALARMS
        ):
            return complex(exponent)
    return None


def _chance(fit: LineFit) -> float:
    """Of a line this strong at one frequency, in noise like that on its higher side."""
    sampling, exponent, ordinate = fit.sampling, fit.exponents[0], fit.ordinates[0]
    transform = sampling.transform(fit.remainders)
    power = total_power(transform)
    skip = 0.5 + abs(exponent.real) / sampling.bin  # the fit has drained the bins under the line
    near = np.concatenate(sampling.flanks(exponent.imag, 3, skip))
    contrast = LEAST_CONTRAST * (1 + 8 * sampling.bin / exponent.imag)  # bends are sharpest near zero
    if len(near) < 2 or total_power(ordinate) < contrast * np.median(power[near]):
        return 1.0
    sides = [transform[_without_peaks(bins, power)] for bins in sampling.flanks(exponent.imag, skip=skip)]
    sides = [side for side in sides if len(side)]
    levels = np.array([total_power(side).mean() for side in sides]) + 1e-300
    channels, count = independent_channels(np.vstack(sides)), sum(map(len, sides))
    # Sides that differ by more than chance are a slope or an edge, so the lower is raised.
    raised = np.maximum(levels.max() / levels * np.exp(-np.sqrt(2 / channels / min(map(len, sides)))), 1)
    # Ordinates that scatter more than noise does lie on ripples, whose crests are higher by as much.
    scatter = np.concatenate(
        [np.log(level / (total_power(s) + 1e-300)) for s, level in zip(sides, levels, strict=True)]
    )
    by_chance = np.log(channels) - digamma(channels) + 1.2 / channels / np.sqrt(count)
    raised *= np.exp(np.clip(scatter.mean() - by_chance, 0, 1))
    neighbours = np.vstack([side * np.sqrt(factor) for side, factor in zip(sides, raised, strict=True)])
    if total_power(ordinate) < LEAST_CONTRAST * np.quantile(total_power(neighbours), 0.85):
        return 1.0
    # At half a cycle per step an ordinate is real, and has half the degrees of freedom.
    is_real = sampling.on_grid and np.pi - exponent.imag < 0.7 * sampling.bin
    return chance_of(ordinate, neighbours) ** (0.6 if is_real else 1)


def _without_peaks(bins: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Lines that are yet to be found are no part of the background. Unlike a slope, they stand alone."""
    if len(bins) < 12:
        return bins
    own = power[bins]
    around = np.lib.stride_tricks.sliding_window_view(np.pad(own, 5, mode="reflect"), 11)
    return bins[own < 12 * np.maximum(np.median(around, axis=1), np.median(own))]


def _without_needless(lines: Lines) -> Lines:
    """Without lines that later ones explain, such as aliases of the gaps, or that only modulate another."""
    strengths, sizes = total_power(lines.ordinates), total_power(lines.amplitudes)
    noise = noise_along(lines)
    # Only a record with hardly any noise resolves lines that are closer than a bin.
    close = np.abs(lines.exponents[:, None] - lines.exponents) < 0.8 * lines.sampling.bin
    unresolved = (close & (sizes[:, None] < sizes)).any(axis=1) & (strengths < 1e4 * noise)
    needless = ((strengths < 4 * noise) | unresolved) & (lines.exponents.imag > 0)
    return lines.without(needless).refitted() if needless.any() else lines


def _with_clear_growth(lines: Lines) -> Lines:
    oscillates = lines.exponents.imag > 0
    if not oscillates.any():
        return lines
    free = lines.refitted(lines.exponents - 1e-12 * oscillates, 8)
    growth, noise = free.exponents.real, noise_along(free)
    clear = growth**2 > CLEAR_GROWTH**2 * free.variances[:, 0] * noise
    # A line that wavers leaves power beside it. Over one record that passes for slight growth.
    clear &= (noise_along(free, 3) < 2.5 * noise) | (
        growth**2 > 400 * free.variances[:, 0] * noise_along(free, 3)
    )
    return free.refitted(np.where(clear, free.exponents, 1j * free.exponents.imag), 8)


def _with_trend(lines: Lines) -> Lines:
    """A slope counts only if the noise about it is stationary, since any random walk has one."""
    sampling = lines.sampling
    trend = np.array([TREND_GROWTH / sampling.span + 0j])
    trial = lines.without(lines.exponents == 0).plus(np.append(0, trend), np.zeros(2, bool))
    slowest = np.abs(trial.transform[1:5] @ trial.ordinates[-1].conj()) ** 2
    if total_power(trial.ordinates[-1]) ** 2 <= CLEAR_TREND**2 * slowest.mean() and sampling.noise.memory < 3:
        return lines
    trial = reweighted(trial)
    index = np.flatnonzero((trial.exponents.imag == 0) & (trial.exponents.real != 0))[0]
    clear = total_power(trial.ordinates[index]) > CLEAR_TREND**2 * trial.power[1:5].mean()
    return trial if clear and trial.sampling.noise.memory < sampling.span / 20 else lines
