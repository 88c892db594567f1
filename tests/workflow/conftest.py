import shutil

import pytest
from workflow_baselines import reproduce


@pytest.fixture(scope="session")
def quick_run(tmp_path_factory):
    """The folder of one finished quick run, which tests only read. Its users share an xdist group."""
    folder = tmp_path_factory.mktemp("quick")
    run = reproduce(folder, "--cores", "2")
    assert run.returncode == 0, run.stdout
    (folder / "printed.txt").write_text(run.stdout)
    return folder


@pytest.fixture
def finished(quick_run, tmp_path):
    """A copy of that folder to change."""
    return shutil.copytree(quick_run, tmp_path / "run")
