"""Long runs of a forced linear recurrence on row vectors, as a few matrix products."""

import numpy as np

BLOCK = 32


def forced_run(start: np.ndarray, step: np.ndarray, forcing: np.ndarray) -> np.ndarray:
    """v[0] = start and v[n + 1] = [v[n], u[n], u[n + 1]] @ step, for (time, input) forcing u."""
    size, (count, width) = len(start), forcing.shape
    blocks, span = -(-count // BLOCK), (BLOCK + 1) * width
    # Row i of response[n] is the state n steps into a block due to its first state or its i-th input.
    response = np.zeros((BLOCK + 1, size + span, size), step.dtype)
    response[0, :size] = np.eye(size)
    for n in range(BLOCK):
        response[n + 1] = response[n] @ step[:size]
        response[n + 1, size + n * width : size + (n + 2) * width] += step[size:]
    padded = np.pad(forcing, ((0, blocks * BLOCK + 1 - count), (0, 0))).ravel()
    inputs = np.lib.stride_tricks.sliding_window_view(padded, span)[:: BLOCK * width].copy()
    firsts = np.concatenate([start[None], inputs[:-1] @ response[BLOCK, size:]])
    power, reach = response[BLOCK, :size], 1
    while reach < blocks:  # a prefix sum, by doubling
        firsts[reach:] += firsts[:-reach] @ power
        power, reach = power @ power, 2 * reach
    within = response[:BLOCK].transpose(1, 0, 2).reshape(size + span, -1)
    return (np.hstack([firsts, inputs]) @ within).reshape(-1, size)[:count]
