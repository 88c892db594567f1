"""Fixed-step fourth-order Runge-Kutta for small systems."""

from collections.abc import Callable, Sequence

import numpy as np

from koopman_core.errors import KoopmanError


def rk4(
    rate: Callable[..., Sequence[float]], steps: int, dt: float, start: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Solve x' = rate(*x). Returns time (steps,) and state (steps, len(start)); row 0 is `start`.

    The loop uses Python floats, because NumPy's cost per call outweighs the arithmetic on a few numbers.
    """
    if steps < 1 or not 0 < dt < np.inf:
        raise KoopmanError(f"Give at least one step and a positive dt, not steps={steps} and dt={dt}.")
    state = [float(value) for value in start]
    record = list(state)
    dt = float(dt)
    half, sixth = dt / 2, dt / 6
    components = range(len(state))
    for _ in range(steps - 1):
        a = rate(*state)
        b = rate(*[state[i] + half * a[i] for i in components])
        c = rate(*[state[i] + half * b[i] for i in components])
        d = rate(*[state[i] + dt * c[i] for i in components])
        state = [state[i] + sixth * (a[i] + 2 * (b[i] + c[i]) + d[i]) for i in components]
        record += state
    states = np.array(record).reshape(steps, -1)
    if not np.isfinite(states).all():
        raise KoopmanError(f"The trajectory from {tuple(start)} is not finite. Use a dt below {dt:g}.")
    return dt * np.arange(steps), states
