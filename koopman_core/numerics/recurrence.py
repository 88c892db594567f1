"""Long runs of a forced linear recurrence on row vectors, as a few matrix products."""

import numpy as np

BLOCK = 32


def forced_run(start: np.ndarray, operator: np.ndarray, gains: np.ndarray, forcing: np.ndarray) -> np.ndarray:
    """v[0] = start and v[n + 1] = v[n] @ operator + forcing[n] * gains[0] + forcing[n + 1] * gains[1]."""
    size, count = len(start), len(forcing)
    blocks = -(-count // BLOCK)
    # Row i of response[n] is the state n steps into a block due to its first state or its i-th input.
    response = np.zeros((BLOCK + 1, size + BLOCK + 1, size), np.result_type(operator, gains))
    response[0, :size] = np.eye(size)
    for step in range(BLOCK):
        response[step + 1] = response[step] @ operator
        response[step + 1, size + step : size + step + 2] += gains
    padded = np.concatenate([forcing, np.zeros(blocks * BLOCK + 1 - count)])
    inputs = np.lib.stride_tricks.sliding_window_view(padded, BLOCK + 1)[::BLOCK].copy()
    firsts = np.concatenate([start[None], inputs[:-1] @ response[BLOCK, size:]])
    power, reach = response[BLOCK, :size], 1
    while reach < blocks:  # a prefix sum, by doubling
        firsts[reach:] += firsts[:-reach] @ power
        power, reach = power @ power, 2 * reach
    within = response[:BLOCK].transpose(1, 0, 2).reshape(size + BLOCK + 1, -1)
    return (np.hstack([firsts, inputs]) @ within).reshape(-1, size)[:count]
