"""Two-dimensional flow past a cylinder of unit diameter in a unit stream, at Reynolds number 100.

The unknowns are the vorticity w and stream function p on a log-polar grid with square cells, where
r = exp(s) / 2 and the angle is a:

    r^2 w_t + p_a w_s - p_s w_a = (w_ss + w_aa) / Re,    p_ss + p_aa = -r^2 w.

Arrays are (ring, angle), in float32. Ring 0 is the wall.
"""

import numpy as np
from scipy import fft
from scipy.linalg.lapack import cpttrs, spttrf
from scipy.ndimage import map_coordinates

REYNOLDS = 100.0
RADIUS = 0.5
RINGS_PER_ANGLE = 45 / 64  # puts the last ring 41 diameters out
SPLINE_MARGIN = 12  # a cubic spline forgets its ends to 1e-7 over this many cells


class CylinderFlow:
    """The flow on a grid of `angles` cells around the cylinder, a multiple of 64. It starts impulsively."""

    def __init__(self, angles: int) -> None:
        self.angles = angles
        self.rings = round(RINGS_PER_ANGLE * angles) + 1
        self.spacing = h = 2 * np.pi / angles
        self.angle = h * np.arange(angles)
        self.radius = RADIUS * np.exp(h * np.arange(self.rings))
        self.vorticity = np.zeros((self.rings, angles), np.float32)

        self._cell_area = ((h * self.radius[:, None]) ** 2).astype(np.float32)
        self._inverse_area = np.repeat(1 / self._cell_area[1:-1], angles + 4, axis=1).ravel()
        self._potential = np.outer(self.radius - RADIUS**2 / self.radius, np.sin(self.angle)).astype(
            np.float32
        )
        self._downstream = (np.cos(self.angle) > 0).astype(np.float32)
        self._slip_shape = np.cos(self.angle).astype(np.float32)
        self._factors = self._factor_poisson()
        # Work arrays with ghost cells: two columns on each side, and one ring beyond each boundary.
        self._padded_vorticity = np.zeros((self.rings + 2, angles + 4), np.float32)
        self._padded_stream = np.zeros_like(self._padded_vorticity)
        # Freeing one large block makes glibc keep its heap. Otherwise it hands the temporaries of every
        # stage back to the system, and the page faults double the run time.
        np.empty(2**24, np.uint8)

    def advance(self, duration: float, steps: int, slip: float = 0.0) -> None:
        """Three-stage Runge-Kutta. The wall slides at `slip` cos(angle), which breaks the symmetry."""
        dt = duration / steps
        # A first stage of 1/3 is stable for decay rates up to 2.5 / dt. One of 1/6 reaches 4.5 / dt but
        # bears less advection, so it is kept for steps that diffusion at the wall would otherwise forbid.
        fastest_decay = 8 / (REYNOLDS * self._cell_area[1, 0])
        first_stage = 1 / 3 if fastest_decay * dt < 2.5 else 1 / 6
        start = self.vorticity
        stage = start.copy()
        for _ in range(steps):
            for fraction in (first_stage, 1 / 2, 1):
                stage[1:-1] = start[1:-1] + fraction * dt * self._rate(stage, slip)
            start[:] = stage
        self._set_boundaries(start, self.stream_function(start), slip)

    def refined(self) -> "CylinderFlow":
        """The same flow on a grid twice as fine."""
        fine = CylinderFlow(2 * self.angles)
        fine.vorticity[:] = self.vorticity_at(fine.radius[:, None], fine.angle)
        return fine

    def vorticity_at(self, radius: np.ndarray, angle: np.ndarray) -> np.ndarray:
        """Cubic-spline values at points in the fluid; the two arguments broadcast."""
        ring = np.log(radius / RADIUS) / self.spacing
        column = angle % (2 * np.pi) / self.spacing + SPLINE_MARGIN
        wrapped = np.pad(self.vorticity, [(0, 0), (SPLINE_MARGIN, SPLINE_MARGIN + 1)], "wrap")
        # Odd reflection carries the steep slope at the wall through it.
        padded = np.pad(wrapped, [(SPLINE_MARGIN, 0), (0, 0)], "reflect", reflect_type="odd")
        return map_coordinates(padded, np.broadcast_arrays(ring + SPLINE_MARGIN, column), mode="nearest")

    def stream_function(self, vorticity: np.ndarray) -> np.ndarray:
        """Solve Poisson's equation by an FFT in angle and a tridiagonal solve in radius."""
        harmonics = fft.rfft(self._cell_area[1:] * vorticity[1:])
        # The mean over angle is integrated outward from no slip at the wall. With a far condition on it
        # instead, the wake never becomes periodic.
        mean_source = harmonics[:, 0].real.astype(float)
        wall_source = float(self._cell_area[0, 0]) * _wall_mean(vorticity) * self.angles
        mean = -np.cumsum(np.cumsum(np.concatenate([[wall_source / 2], mean_source[:-1]])))
        solved, _ = cpttrs(*self._factors, harmonics.T[1:].ravel(), overwrite_b=True)
        harmonics[:, 1:] = solved.reshape(-1, self.rings - 1).T
        harmonics[:, 0] = mean
        stream = self._potential.copy()
        stream[1:] += fft.irfft(harmonics, overwrite_x=True)
        return stream

    def _factor_poisson(self) -> tuple[np.ndarray, np.ndarray]:
        """Factor the radial systems of all harmonics k > 0, laid end to end as one tridiagonal matrix."""
        kh = self.spacing * np.arange(1, self.angles // 2 + 1)
        diagonal = np.repeat(2 + kh[:, None] ** 2, self.rings - 1, axis=1)
        diagonal[:, -1] -= np.exp(-kh)  # beyond the last ring, harmonic k decays as r^-k
        coupling = np.full_like(diagonal, -1)
        coupling[:, -1] = 0
        pivots, multipliers, _ = spttrf(diagonal.ravel(), coupling.ravel()[:-1])
        return pivots, multipliers.astype(np.complex64)

    def _set_boundaries(self, vorticity: np.ndarray, stream: np.ndarray, slip: float) -> None:
        """Thom's formula at the wall; far away, clean fluid enters and the wake leaves freely."""
        slide = slip * RADIUS * self.spacing * self._slip_shape
        thom = -2 * (stream[1] + slide) / self._cell_area[0]
        vorticity[0] = thom + (_wall_mean(vorticity) - thom.mean())
        vorticity[-1] = self._downstream * vorticity[-2]

    def _rate(self, vorticity: np.ndarray, slip: float) -> np.ndarray:
        """w_t on the inner rings, after setting the boundary rings of `vorticity` in place."""
        stream = self.stream_function(vorticity)
        self._set_boundaries(vorticity, stream, slip)
        padded = self._padded_vorticity
        _fill_wrapped(self._padded_stream, stream)
        _fill_wrapped(padded, vorticity)
        padded[0] = 3 * (padded[1] - padded[2]) + padded[3]
        padded[-1] = padded[-2]

        # On the flattened arrays every stencil is a contiguous slice, which NumPy handles much faster.
        w, p = padded.ravel(), self._padded_stream.ravel()
        row = padded.shape[1]
        first, last = 2 * row, w.size - 2 * row
        outward = p[first + 1 : last + 1] - p[first - 1 : last - 1]
        around = p[first - row : last - row] - p[first + row : last + row]
        rate = _transport(w[: last + 2 * row], outward, row)
        rate += _transport(w[first - 2 : last + 2], around, 1)
        rate *= self._inverse_area
        return rate.reshape(-1, row)[:, 2:-2]


def _wall_mean(vorticity: np.ndarray) -> float:
    """The mean wall vorticity that has zero radial slope, so that pressure is single-valued."""
    return float(4 * vorticity[1].sum() - vorticity[2].sum()) / (3 * vorticity.shape[1])


def _fill_wrapped(padded: np.ndarray, values: np.ndarray) -> None:
    padded[1:-1, 2:-2] = values
    padded[1:-1, :2] = values[:, -2:]
    padded[1:-1, -2:] = values[:, :2]


def _transport(w: np.ndarray, flux: np.ndarray, stride: int) -> np.ndarray:
    """Diffusion minus third-order upwind advection along one direction, times the cell's area.

    Neighbours lie `stride` apart in `w`, which has two more of them at each end than `flux`. The flux is
    the central difference of the stream function across the direction.
    """
    one, two = stride, 2 * stride
    first = w[one:] - w[:-one]
    second = first[one:] - first[:-one]
    third = second[one:] - second[:-one]
    slope = first[one:-two] + first[two:-one]
    slope *= 6
    slope -= third[one:]
    slope -= third[:-one]
    slope *= flux
    damping = third[one:] - third[:-one]
    damping *= np.abs(flux)
    slope += damping
    slope *= -1 / 24
    slope += second[one:-one] * (1 / REYNOLDS)
    return slope
