"""The paper's statements, each on a case small enough to work out in closed form. Sigma is 1 unless given."""

from collections.abc import Iterator
from math import cosh, exp, log, sqrt

import numpy as np
from numpy.polynomial import Polynomial

from koopman_core.study.theory import algorithm, composition, covariance, differences, space
from koopman_core.study.theory.composition import AffineMap
from koopman_core.study.theory.quadrature import laplacian_rule, radial_fourier_transform
from koopman_core.study.theory.verdict import Check


def all_checks() -> list[Check]:
    """Every check, in the order of the paper."""
    groups = (_iterates, _algorithm, _covariances, _kernel, _norm, _compactness, _gaussian, _bounds, _modes)
    return [check for group in groups for check in group()]


def _iterates() -> Iterator[Check]:
    symbol = AffineMap(np.array([[0.5, 0.3], [0, 0.2]]), np.array([1.0, 2.0]))
    start = np.array([1.0, -1.0])
    yield Check(
        "Equation 8",
        "First entry of an affine map's third iterate",
        printed=symbol.iterate(start, 3, as_printed=True)[0],
        computed=symbol(symbol(symbol(start)))[0],
        derived=symbol.iterate(start, 3)[0],
    )


def _algorithm() -> Iterator[Check]:
    statement = "Equations 17-19"
    quarter_turns = np.array([[1], [1j], [-1], [-1j], [1]])
    # The paper states these equations for real data, so what follows are remarks, not corrections.
    unconjugated = abs(algorithm.edmd_matrix(quarter_turns, as_printed=True).item())
    yield Check(statement, "|λ| of a quarter turn, complex data with no conjugate", None, unconjugated, 0)
    rotation = np.exp(1j * np.arange(200))[:, None]
    in_order = abs(algorithm.edmd_matrix(rotation).item())
    yield Check(statement, "|λ| of a rotation, 200 samples in order", None, in_order, 1)
    # Shuffled, the eigenvalue is a mean of 199 random phases, whose modulus has a Rayleigh distribution.
    shuffled = algorithm.shuffled_modulus(rotation, shuffles=400)
    yield Check(
        statement, "Median |λ| of those samples, shuffled", None, shuffled, sqrt(log(2) / 199), tolerance=0.15
    )
    noise = np.random.default_rng(0).standard_normal((40, 256))
    yield Check(statement, "Replay error on 40 snapshots of noise", None, algorithm.replay_error(noise), 0)


def _covariances() -> Iterator[Check]:
    yield Check(
        "Equation 21",
        "Matérn covariance at ν=1/2, r=σ",
        printed=covariance.matern(1, 0.5, as_printed=True),
        computed=covariance.matern(1, 0.5),
        derived=exp(-1),
    )
    yield Check(
        "Section 4.1, Gaussian",
        "Spectral density at s=0.3, D=1",
        printed=covariance.gaussian_density(0.3, 1, as_printed=True),
        computed=radial_fourier_transform(lambda r: exp(-r * r), 0.3, 1),
        derived=covariance.gaussian_density(0.3, 1),
    )
    for dimension in (1, 2, 3):
        density = covariance.laplacian_density(0.3, dimension, sigma=0.5)
        transform = radial_fourier_transform(lambda r: exp(-2 * r), 0.3, dimension)
        quantity = f"Spectral density at s=0.3, σ=0.5, D={dimension}"
        yield Check("Section 4.1, Laplacian", quantity, density, transform, density)


def _kernel() -> Iterator[Check]:
    for name, powers in [("1", [0]), ("z²", [2]), ("1", [0, 0]), ("z₁", [1, 0]), ("z₁z₂", [1, 1])]:
        dimension, degree = len(powers), sum(powers)
        z, weights = laplacian_rule(dimension, radii=20)
        w = np.array([0.3 + 0.2j, 0.1 - 0.4j])[:dimension]
        weighted = weights * np.prod((z / w) ** powers, axis=1)
        yield Check(
            f"Theorem 4.2, D={dimension}",
            f"⟨f, K_w⟩ / f(w) for the sinh kernel, f={name}",
            printed=1,
            computed=np.vdot(space.sinh_kernel(z, w), weighted).real,
            derived=1 if dimension == 1 else 2 * degree + 3,
        )
        if dimension == 2:
            ratio = np.vdot(space.reproducing_kernel(z, w), weighted).real
            yield Check("Theorem 4.2, corrected", f"The same for the ₀F₁ kernel, f={name}", None, ratio, 1)


def _norm() -> Iterator[Check]:
    for dimension in (1, 2, 3):
        yield Check(
            f"Theorem 4.4, D={dimension}",
            "Norm of the Laplacian kernel at x=0",
            printed=space.norm_bound(0, dimension, as_printed=True),
            computed=space.laplacian_norm(0, dimension),
            derived=space.norm_bound(0, dimension),
            relation="<=",
        )
    # A member of H_L would be reproduced at 0, where the kernel K_0 is the constant 1.
    z, weights = laplacian_rule(1)
    reproduced = weights @ np.exp(-np.abs(z[:, 0]))
    yield Check("Theorem 4.4, membership", "⟨f, K_0⟩ for f=exp(−|z|), D=1", 1, reproduced, 1 / 4)


def _compactness() -> Iterator[Check]:
    z, weights = laplacian_rule(1, angles=64)
    for radius, printed in [(0, 0), (10, None)]:
        # Definition 5.1 to the letter: expand the adjoint's image of K_z in the orthonormal monomials.
        kernel = space.sinh_kernel(z, np.array([radius]))
        basis = z ** np.arange(25) / np.sqrt([space.monomial_squared_norm([n]) for n in range(25)])
        image = (weights * kernel.conj()) @ (basis / 2.0 ** np.arange(25))
        ratio = np.sum(np.abs(image) ** 2) / (weights @ np.abs(kernel) ** 2)
        quantity = f"Π_z at |z|={radius} for the compact φ=z/2"
        yield Check("Theorem 5.3, limit", quantity, printed, ratio, 1 / cosh(radius / 2))
    # A finite Hilbert-Schmidt norm implies compactness. The eigenvalue 0.8^n occurs n + 1 times.
    z, weights = laplacian_rule(2, angles=2)
    yield Check(
        "Theorem 5.3, Frobenius norm",
        "Squared Hilbert-Schmidt norm for A=0.8 I₂, whose Frobenius norm is 1.13",
        printed=None,
        computed=weights @ space.reproducing_kernel(0.8 * z, 0.8 * z).real,
        derived=(1 - 0.8**2) ** -2,
    )


def _gaussian() -> Iterator[Check]:
    def kernel(z: np.ndarray) -> np.ndarray:
        return np.exp(-(z**2))

    yield Check(
        "Equation 35",
        "Squared norm of k(·, 0); the printed integral diverges and is cut at |Im z|=8",
        printed=composition.gaussian_squared_norm(kernel, exponent=1),
        computed=composition.gaussian_squared_norm(kernel),
        derived=1,
    )
    composed = composition.gaussian_squared_norm(lambda z: kernel(z / 2))
    yield Check("Theorem 6.7", "Squared norm of k(·/2, 0)", np.inf, composed, 4 / sqrt(7))
    norm = composition.gaussian_operator_norm(AffineMap.scaling(0.5), 0.7 * np.arange(-80, 81)[:, None])
    yield Check("Theorem 6.7", "Norm of composition with x/2", np.inf, norm, sqrt(2), tolerance=1e-3)


def _bounds() -> Iterator[Check]:
    nodes, weights = laplacian_rule(1)
    z = nodes[:, 0]
    for name, coefficients, factor, upper in [("z", [0, 1], 0.9, True), ("1", [1], 0.5, False)]:
        g = Polynomial(coefficients)
        low, high = differences.printed_difference_bounds(np.array([[factor]]))
        yield Check(
            f"Theorem 7.1, {'upper' if upper else 'lower'} bound",
            f"‖K_F g − K_φ g‖ / ‖g‖ for F=−z, A={factor}, g={name}",
            printed=high if upper else low,
            computed=sqrt(weights @ np.abs(g(-z) - g(factor * z)) ** 2 / (weights @ np.abs(g(z)) ** 2)),
            derived=differences.spectral_difference(g.coef, np.pi, factor),
            relation="<=" if upper else ">=",
        )


def _modes() -> Iterator[Check]:
    for flow, statement in [(0.9, "F≠φ"), (-1, "F≠φ"), (0.5, "F=φ")]:
        yield Check(
            f"Theorem 7.3, {statement}",
            f"Mode difference at m=3 for F={flow}x, φ=0.5x, ζ=x, x₀=1",
            printed=0,
            computed=scalar_mode_difference(flow, steps=3),
            derived=flow**3 - 0.5**3,
        )


def scalar_mode_difference(flow: float, steps: int) -> float:
    """Equation 8 for F(x) = flow x and phi(x) = x / 2, with the one eigenfunction x, from x = 1."""
    one = np.ones(1)
    sums = differences.mode_differences(one[:, None], flow * one, np.copy, AffineMap.scaling(0.5), one, steps)
    return sums.item()
