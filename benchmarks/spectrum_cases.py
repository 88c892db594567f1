"""Records whose spectra are known, for the tests and for benchmarks/spectra.py."""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from scipy.signal import butter, lfilter, sosfilt

import koopman_core as kc


def _pink(white):
    return np.fft.irfft((np.fft.rfft(white, axis=0).T / np.sqrt(np.arange(1, len(white) // 2 + 2))).T, axis=0)


COLOURS = {
    "white": lambda white: white,
    "red": lambda white: lfilter([1], [1, -0.9], white, axis=0),
    "1/f": _pink,
    "smoothed": lambda white: gaussian_filter1d(white, 10, axis=0),
    "Butterworth": lambda white: sosfilt(butter(4, 0.2, output="sos"), white, axis=0),
    "integrated": lambda white: white.cumsum(axis=0),
    "integrated twice": lambda white: white.cumsum(axis=0).cumsum(axis=0),
}
ROTATION = 0.95 * np.exp(0.3j)


def noise(colour, rng, count, sensors=1):
    return COLOURS[colour](rng.standard_normal((2 * count, sensors)))[count // 2 :][:count]


def with_gaps(rng, count):
    """The steps that are left after a fifth are lost one by one, and a tenth in one outage."""
    steps, outage = np.arange(count), rng.integers(count)
    return steps[(rng.random(count) > 0.2) & (np.abs(steps - outage) > count / 20)]


def red_noise_at(times, rng, memory=10.0):
    """An Ornstein-Uhlenbeck process of unit variance, exact at any times."""
    values = rng.standard_normal(len(times))
    for index, kept in enumerate(np.exp(-np.diff(times) / memory), 1):
        values[index] = kept * values[index - 1] + np.sqrt(1 - kept**2) * values[index]
    return values


def driven_rotation(rng, count, sensor_noise=0.0):
    """Each of its two sensors has a standard deviation of 3.2 before `sensor_noise`."""
    state = lfilter([1], [1, -ROTATION], rng.standard_normal((count + 200, 2)) @ [1, 1j])[200:]
    return np.column_stack([state.real, state.imag]) + sensor_noise * rng.standard_normal((count, 2))


def potential(x):
    """Prinz et al. 2011: four wells on [-1, 1]."""
    bumps = 0.8 * np.exp(-80 * x**2) + 0.2 * np.exp(-80 * (x - 0.5) ** 2) + 0.5 * np.exp(-40 * (x + 0.5) ** 2)
    return 4 * (x**8 + bumps)


def diffusion(rng, count, dt=0.002, cells=300):
    """A path in the four wells, drawn exactly from a finely discretised generator, and its slowest rates."""
    x = np.linspace(-1, 1, cells)
    generator = np.exp((potential(x)[:, None] - potential(x)) / 2) * (
        np.eye(cells, k=1) + np.eye(cells, k=-1)
    )
    generator = (generator - np.diag(generator.sum(axis=1))) / (x[1] - x[0]) ** 2
    root = np.exp(-potential(x) / 2)
    rates, vectors = np.linalg.eigh(root[:, None] * generator / root)
    step = ((vectors * np.exp(rates * dt)) @ vectors.T * root / root[:, None]).clip(min=0).cumsum(axis=1)
    path = [cells // 4]
    for draw in rng.random(count - 1):
        path.append(step[path[-1]].searchsorted(draw * step[path[-1], -1]))
    return x[path] + (x[1] - x[0]) * rng.uniform(-0.5, 0.5, count), rates[::-1][1:4]


def turbulence(rng, count, sensors, frequencies=(0.11, 0.19, 0.31), jitter=0.05):
    """Travelling tones whose phases wander, in red noise that is smooth in space."""
    broadband = gaussian_filter1d(noise("red", rng, count, sensors), 3, axis=1)
    field, x = broadband / broadband.std(), np.linspace(0, 2 * np.pi, sensors)
    for number, frequency in enumerate(frequencies, 1):
        phase = np.cumsum(2 * np.pi * frequency + jitter * rng.standard_normal(count))
        field += 0.5 / number * np.cos(2 * number * x - phase[:, None])
    return field


def oscillations(model) -> pd.DataFrame:
    return model.spectrum_table().query("verified and frequency != 0")


def _wave_in_red_noise(rate, amplitude, uneven):
    def make(rng):
        times = np.sort(rng.uniform(0, 500, 500)) if uneven else np.arange(500.0)
        wave = np.exp(rate * times + 1j * rng.uniform(0, 2 * np.pi)).real
        return amplitude * wave + red_noise_at(times, rng) + 0.2 * rng.standard_normal(500), times

    return make, rate


def _resonance(sensor_noise, uneven):
    def make(rng):
        times = np.cumsum(rng.uniform(0.3, 1.7, 2000)) if uneven else np.arange(2000.0)
        state = rng.standard_normal((2000, 2)) @ [1, 1j]
        for index, kept in enumerate(ROTATION ** np.diff(times), 1):
            state[index] = kept * state[index - 1] + np.sqrt(1 - abs(kept) ** 2) * state[index]
        return state[:, None].view(float) + sensor_noise * rng.standard_normal((2000, 2)), times

    return make, np.log(ROTATION)


# name: (a function from a generator to values and times, the true rate)
PLANTED = {
    "tone": _wave_in_red_noise(0.7j, 1, False),
    "tone, uneven times": _wave_in_red_noise(0.7j, 1, True),
    "ring-down": _wave_in_red_noise(0.7j - 0.006, 4, False),
    "ring-down, uneven times": _wave_in_red_noise(0.7j - 0.006, 4, True),
    "driven resonance": _resonance(0, False),
    "driven resonance, noisy sensors": _resonance(0.7, False),
    "driven resonance, uneven times": _resonance(0.3, True),
}


def significant_frequencies(values, steps=None):
    """In cycles per step: the oscillations against which every method's eigenvalues are verified."""
    found = kc.DMD(delays=1).fit(values, steps).survey.components
    return np.array(
        [each.exponent.imag / (2 * np.pi) for each in found if each.significant and each.exponent.imag]
    )
