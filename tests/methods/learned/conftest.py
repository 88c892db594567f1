import numpy as np
import pytest

for package in ("jax", "equinox", "optax"):
    pytest.importorskip(package, reason="needs the extra `learned`")


@pytest.fixture
def relative_error():
    def error(forecast, truth):
        return np.linalg.norm(forecast - truth) / np.linalg.norm(truth - truth.mean(axis=0))

    return error
