import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from koopman_core.datasets import NAMES, cylinder, make_dataset, real_file_available
from koopman_core.errors import KoopmanError


@pytest.mark.parametrize("name", NAMES)
def test_every_set_is_labelled_and_survives_netcdf(name, tmp_path, monkeypatch):
    monkeypatch.setattr(cylinder, "QUICK_SETTLING", {64: 1})  # the settled wake has its own test
    dataset = make_dataset(name, quick=True)
    assert list(dataset.data_vars) == [name]
    assert dataset[name].dims[0] == "time"
    assert np.isfinite(dataset[name]).all()
    for label in (name, *dataset[name].dims):
        assert dataset[label].attrs["long_name"] and dataset[label].attrs["units"]
    assert dataset.attrs["source"] == ("stand-in" if name in ("seattle", "noaa") else "simulated")
    assert dataset.attrs["credit"]
    dataset.to_netcdf(tmp_path / "set.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "set.nc"), dataset)


def test_importing_the_package_loads_no_numerical_library():
    code = "import sys, koopman_core.datasets; sys.exit(bool({'numpy', 'pooch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("function", [make_dataset, real_file_available])
def test_an_unknown_name_lists_the_known_ones(function):
    with pytest.raises(KoopmanError, match="'labels'.*burgers, cylinder"):
        function("labels")


def test_a_path_is_never_ignored(tmp_path):
    with pytest.raises(KoopmanError, match="Only cylinder and noaa"):
        make_dataset("lorenz", path=tmp_path)
    with pytest.raises(KoopmanError, match="no file .*absent.nc"):
        make_dataset("noaa", path=tmp_path / "absent.nc")


@pytest.mark.parametrize("name", ["cylinder", "noaa"])
@pytest.mark.parametrize("content", [b"", b"some text", b"some text " * 50])
def test_a_file_of_another_kind_is_named(name, content, tmp_path):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(KoopmanError, match="other is not"):
        make_dataset(name, path=tmp_path / "other")
