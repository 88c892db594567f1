"""What the networks see of a record: its leading principal components, real and free of units."""

from dataclasses import dataclass

import numpy as np

from koopman_core.errors import KoopmanError
from koopman_core.methods.states import States

MOST_CHANNELS = 32
SMALLEST_CHANNEL = 1e-6  # of the largest; storage in float32 leaves rounding below this


@dataclass(frozen=True, eq=False)
class Channels:
    """state = mean + channels @ axes, scaled so that an error of 1 is as large as the fluctuation."""

    mean: np.ndarray  # (coordinate,)
    axes: np.ndarray  # (channel, coordinate); complex for complex data, whose channels are still real

    def encode(self, values: np.ndarray) -> np.ndarray:
        length = np.linalg.norm(self.axes[0])
        return ((values - self.mean) / length @ (self.axes.conj().T / length)).real

    def decode(self, channels: np.ndarray) -> np.ndarray:
        return self.mean + channels @ self.axes


def leading_channels(states: States) -> Channels:
    mean = states.values.mean(axis=0)
    centred = states.values - mean
    is_complex = np.iscomplexobj(centred)
    parts = np.hstack([centred.real, centred.imag]) if is_complex else centred
    _, sizes, axes = np.linalg.svd(parts, full_matrices=False)
    rounding = max(states.resolution, 1e-14 * float(np.linalg.norm(states.values)))
    axes = axes[sizes > max(SMALLEST_CHANNEL * sizes[0], rounding)][:MOST_CHANNELS]
    if not len(axes):
        raise KoopmanError("the record is constant, so a network has nothing to learn; use the method dmd")
    if is_complex:
        axes = axes[:, : len(mean)] + 1j * axes[:, len(mean) :]
    return Channels(mean, axes * np.linalg.norm(sizes) / np.sqrt(len(states)))
