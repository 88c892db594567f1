"""Semilinear equations on a periodic line, u_t = sum of c * d^p/dx^p (a power of u), and their solution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

LINEAR_ORDERS = 5
MOST_GROWTH = 1.0  # e-foldings per step; a fitted sign must not blow up wavenumbers that the data lack


@dataclass(frozen=True)
class FieldEquation:
    """The terms are u with 0 to 4 derivatives, and u^2 and u^3 (complex: |u|^2 u) with 0 to 2."""

    points: int
    is_real: bool
    wavenumber_unit: float  # so that all derivatives are of about the same size

    def transform(self, fields: np.ndarray) -> np.ndarray:
        return np.fft.rfft(fields) if self.is_real else np.fft.fft(fields)

    def fields(self, spectra: np.ndarray) -> np.ndarray:
        return np.fft.irfft(spectra, self.points) if self.is_real else np.fft.ifft(spectra)

    @cached_property
    def wavenumbers(self) -> np.ndarray:
        return (np.fft.rfftfreq if self.is_real else np.fft.fftfreq)(self.points, 1 / self.points)

    @cached_property
    def _derivatives(self) -> np.ndarray:
        return (1j * self.wavenumbers / self.wavenumber_unit) ** np.arange(LINEAR_ORDERS)[:, None]

    def _powers(self, spectra: np.ndarray) -> list[np.ndarray]:
        u = self.fields(spectra)
        return [
            self.transform(power) for power in ((u * u, u * u * u) if self.is_real else (u * u.conj() * u,))
        ]

    def terms(self, spectra: np.ndarray) -> np.ndarray:
        """(term, ..., wavenumber): each term's spectrum, with a coefficient of 1."""
        linear = [derivative * spectra for derivative in self._derivatives]
        return np.array(
            linear + [d * power for power in self._powers(spectra) for d in self._derivatives[:3]]
        )

    def stepped(self, spectra: np.ndarray, coefficients: np.ndarray, substeps: int) -> np.ndarray:
        """One unit of time later, by Cox and Matthews's ETDRK4. Leading axes of `coefficients` broadcast."""
        scaled = coefficients / substeps
        rate = scaled[..., :LINEAR_ORDERS] @ self._derivatives
        rate = np.minimum(rate.real, MOST_GROWTH / substeps) + 1j * rate.imag
        symbols = [
            scaled[..., i : i + 3] @ self._derivatives[:3] for i in range(LINEAR_ORDERS, scaled.shape[-1], 3)
        ]
        whole, half, halfway = np.exp(rate), np.exp(rate / 2), _phis(rate / 2)[0] / 2
        phi1, phi2, phi3 = _phis(rate)
        first, middle, last = phi1 - 3 * phi2 + 4 * phi3, 2 * phi2 - 4 * phi3, 4 * phi3 - phi2

        def nonlinear(state: np.ndarray) -> np.ndarray:
            parts = [symbol * power for symbol, power in zip(symbols, self._powers(state), strict=True)]
            return sum(parts[1:], parts[0])

        with np.errstate(all="ignore"):
            for _ in range(substeps):
                at_start = nonlinear(spectra)
                a = half * spectra + halfway * at_start
                at_a = nonlinear(a)
                at_b = nonlinear(half * spectra + halfway * at_a)
                at_end = nonlinear(half * a + halfway * (2 * at_b - at_start))
                spectra = whole * spectra + first * at_start + middle * (at_a + at_b) + last * at_end
        return spectra


def _phis(z: np.ndarray) -> list[np.ndarray]:
    """phi_k(z) = sum_n z^n / (n + k)! for k = 1, 2, 3; by that series where the closed form cancels."""
    small = np.abs(z) < 0.2
    near, far = np.where(small, z, 0), np.where(small, 1, z)
    series = np.ones_like(z)
    for n in range(12, 3, -1):
        series = 1 + series * near / n
    phi1 = (np.exp(far) - 1) / far
    phi2 = (phi1 - 1) / far
    phi3 = np.where(small, series / 6, (phi2 - 0.5) / far)
    phi2 = np.where(small, 0.5 + near * phi3, phi2)
    return [np.where(small, 1 + near * phi2, phi1), phi2, phi3]
