"""Choices among oscillators, each made on validation error."""

from dataclasses import replace
from itertools import product

import numpy as np

from koopman_core.methods.learned.frequency_search import candidate_frequencies, loss_curve, run_phases
from koopman_core.methods.learned.network import random_layer
from koopman_core.methods.learned.oscillators import Oscillators, Record, on_circle

OWN_UNITS = 64  # for each oscillator, units that see it alone
SHARED_UNITS = 96  # for each but the first, units that see the earlier ones too
RIDGES = (1e-12, 1e-9, 1e-7, 1e-5, 1e-3, 1e-1)
CLEAR_GAIN = 0.9  # the share of the validation error that a less likely frequency must get below
NEGLIGIBLE = 3e-4  # differences this small reflect the ridge, not the frequency


def with_another_oscillator(
    model: Oscillators, early: Record, fitting: Record, checking: Record, rng: np.random.Generator
) -> Oscillators:
    """`model` and the best oscillator for its residual on `early`, of which `fitting` is a sample."""
    residual = replace(early, signal=early.signal - model.output(model.angles(early)))
    layer = _wider_layer(model.layer, rng)
    ridge = 1e-6 if len(fitting.steps) > 4 * layer.shape[1] else 1e-3
    best, least = model, np.inf
    for frequency in candidate_frequencies(residual):
        phases = np.column_stack([model.phases, run_phases(residual, frequency, len(model.phases))])
        trial = Oscillators(np.append(model.frequencies, frequency), phases, layer, model.readout, ridge)
        trial = trial.refined(fitting, 2)
        if (error := trial.error(checking)) + NEGLIGIBLE < CLEAR_GAIN * least:
            best, least = trial, error
    best = _simplified(best.refined(fitting, 8), fitting, checking)
    best = min(
        (replace(best, ridge=ridge).solved(fitting) for ridge in RIDGES), key=lambda m: m.error(checking)
    )
    return best.refined(fitting, 4)


def searched(model: Oscillators, which: int, fitting: Record, checking: Record) -> Oscillators:
    """`model` with one frequency moved to the loss's global minimum and refined, if validation agrees."""
    grid, losses = loss_curve(model, fitting, which)
    frequencies = model.frequencies.copy()
    frequencies[which] = grid[losses.argmin()]
    moved = replace(model, frequencies=frequencies).refined(fitting, 5)
    return min(model, moved, key=lambda option: option.error(checking))


def _simplified(model: Oscillators, fitting: Record, checking: Record) -> Oscillators:
    """Trade a frequency for a multiple, or a sum with another, while the fit gets better or smoother."""
    count = len(model.frequencies)
    for _ in range(4):
        start, least = model, model.error(checking)
        for source, target in product(range(count), repeat=2):
            for multiple in (1, 2, 4) if source == target else (-2, -1, 1, 2):
                trade = np.eye(count)
                trade[source, target] += multiple
                trial = replace(start, frequencies=start.frequencies @ trade, phases=start.phases @ trade)
                trial = trial.solved(fitting)
                error = trial.error(checking)
                is_smoother = np.linalg.norm(trial.readout) < np.linalg.norm(model.readout)
                if error + NEGLIGIBLE < CLEAR_GAIN * least or (
                    is_smoother and error < 1.02 * least + NEGLIGIBLE
                ):
                    model, least = trial, error
        if model is start:
            break
        model = model.refined(fitting, 3)
    return model


def _wider_layer(layer: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`layer` with inputs and units for one more oscillator."""
    count = len(layer) // 2 + 1
    around = 2 * np.pi * (np.arange(OWN_UNITS) + rng.random()) / OWN_UNITS
    own = np.zeros((len(layer) + 2, OWN_UNITS))
    # Each unit is a bump on the circle, and evenly spread bumps resolve the most harmonics.
    own[0], own[-2:] = -rng.uniform(2, 5, OWN_UNITS), 6 * on_circle(around[:, None]).T
    torus = on_circle(rng.uniform(0, 2 * np.pi, (500, count)))
    shared = random_layer(rng, torus, SHARED_UNITS if count > 1 else 0, 0.7)
    return np.hstack([np.pad(layer, ((0, 2), (0, 0))), own, shared])
