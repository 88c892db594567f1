import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def no_real_hosts(monkeypatch, tmp_path):
    """Every test starts offline, with no mirror and an empty cache. Returns the mirror that was set."""
    mirror = os.environ.get("KOOPMAN_DATA_MIRROR")
    monkeypatch.delenv("KOOPMAN_DATA_MIRROR", raising=False)
    monkeypatch.setenv("KOOPMAN_OFFLINE", "1")
    monkeypatch.setenv("KOOPMAN_DATA_CACHE", str(tmp_path / "cache"))
    return mirror


@pytest.fixture
def real_file(no_real_hosts, monkeypatch):
    """Find a file in the mirror, and only then leave offline mode."""

    def find(name):
        if not no_real_hosts or not (Path(no_real_hosts) / name).is_file():
            pytest.skip(f"{name} is not in the folder KOOPMAN_DATA_MIRROR")
        monkeypatch.setenv("KOOPMAN_DATA_MIRROR", no_real_hosts)
        monkeypatch.delenv("KOOPMAN_OFFLINE")
        return Path(no_real_hosts) / name

    return find
