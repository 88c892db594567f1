from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import failure, koopman, wave


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_record_and_its_saved_model_give_the_same_forecast():
    wave().to_netcdf("in.nc")
    koopman("forecast in.nc --steps 50 -o direct.nc")
    koopman("fit in.nc -o model.nc")
    koopman("forecast model.nc --steps 50 -o saved.nc --plot saved.png")
    direct = xr.load_dataset("direct.nc")
    xr.testing.assert_allclose(direct[list(wave())], wave(0.05 * np.arange(200, 250)), atol=1e-6)
    xr.testing.assert_allclose(xr.load_dataset("saved.nc"), direct, atol=1e-12)
    assert Path("saved.png").stat().st_size and "0.5" in koopman("spectrum model.nc")
    assert "--rank does not apply" in failure("forecast model.nc --steps 5 -o out.nc --rank 2")
    assert "is a saved model" in failure("reconstruct model.nc -o out.nc")


def test_a_table_is_continued_in_its_own_columns():
    days = pd.date_range("2023-12-01", periods=43, name="Day").strftime("%d/%m/%Y")
    table = pd.DataFrame({"north": np.sin(np.arange(43) / 2), "south": np.cos(np.arange(43) / 2)}, days)
    table[:40].to_csv("in.csv")
    koopman("forecast in.csv --steps 3 -o out.csv --method dmd")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv", index_col=0), table[40:], atol=1e-9)
    koopman("fit in.csv -o model.nc --method dmd")
    koopman("forecast model.nc --steps 3 -o saved.csv")
    assert Path("saved.csv").read_text().startswith("Day,north,south\n2024-01-10,")
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{name}.std.csv").iloc[:, 1:] for name in ("out", "saved")))
