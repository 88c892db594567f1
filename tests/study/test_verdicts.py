import numpy as np
import pytest

from koopman_core.study.verdicts import verdict


@pytest.mark.parametrize(
    ("laplacian", "gaussian", "expected"),
    [
        (1e-13, 0.3, "laplacian"),
        (0.3, 0.1, "gaussian"),
        (0.1, np.inf, "laplacian"),
        (1e-15, 1e-9, "tie"),
        (0.100, 0.104, "tie"),
        (0.100, 0.106, "laplacian"),
        (0.6, 0.6, "both fail"),
        (0.499, 0.499, "both fail"),
        (0.6, 9.0, "both fail"),
        (np.nan, 0.1, "undetermined"),
    ],
)
def test_verdict_against_a_mean_with_error_one_half(laplacian, gaussian, expected):
    assert verdict(laplacian, gaussian, 0.5)[0] == expected
