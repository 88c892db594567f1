"""Systems with known Koopman spectra, for the tests of the operator methods."""

import numpy as np

DT = 0.05
MIXING = np.random.default_rng(0).normal(size=(7, 7, 2)) @ [1, 1j]
SPURIOUS = np.arange(4, 7)


def phases(sensors=32, frequency=0.537, times=200):
    """x − ωt; the default period is no whole number of steps."""
    return np.arange(sensors) * 2 * np.pi / sensors - 2 * np.pi * frequency * DT * np.arange(times)[:, None]


def rotation_pairs():
    angles = np.arange(64)[:, None] * 2 * np.pi / 64
    return angles, angles + 1


def polluted_dictionary(angles):
    """Under θ → θ + 1, four eigenfunctions and three cosines that each give a spurious eigenvalue."""
    return np.hstack([np.exp(1j * angles * np.arange(4)), np.cos(angles * SPURIOUS)]) @ MIXING


def circle_pairs(angles):
    return tuple(np.column_stack([np.cos(side), np.sin(side)]) for side in (angles, angles + 1))


def fixed_point_pairs(count=40):
    """x₁, x₂ and x₁² span an invariant space with eigenvalues 0.9, 0.5 and 0.81."""
    x = np.random.default_rng(1).uniform(-1, 1, (count, 2))
    return x, np.column_stack([0.9 * x[:, 0], 0.5 * x[:, 1] + 0.31 * x[:, 0] ** 2])


def nearest(values, targets):
    """For each target, the index of the nearest value."""
    return np.abs(np.asarray(values)[:, None] - targets).argmin(axis=0)


def gap(values, targets):
    return np.abs(np.asarray(values)[nearest(values, targets)] - targets).max()


def relative_error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)
