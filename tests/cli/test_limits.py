import subprocess
import sys

import numpy as np
import pytest

CAPPED = "import resource as r; r.setrlimit(r.RLIMIT_AS, (2**31, 2**31)); import koopman_core.__main__"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    np.save(folder / "long.npy", np.sin(0.01 * np.arange(200_001)[:, None] + np.arange(3)))
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on the address space")
@pytest.mark.parametrize(
    ("line", "way_out"),
    [
        ("reconstruct --step 1e-12", "larger --step"),
        ("fit --method kedmd --centers 200000", "leave out centers"),
        ("fit --method edmd --dictionary monomial --degree 500", "degree"),
        ("fit --method hankel --delays 100000", "delays"),
        ("fit --method optdmd --rank 100000", "rank"),
        ("forecast --method dmd --steps 1000000000000", "steps"),
    ],
)
def test_a_request_past_a_limit_is_refused_under_a_memory_cap(folder, line, way_out):
    arguments = [*line.split(), "long.npy", "--time-axis", "0", "-o", "out.nc"]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode in (1, 2)
    assert way_out in done.stderr and "memory" not in done.stderr.lower()
    assert "Traceback" not in done.stderr and not (folder / "out.nc").exists()
