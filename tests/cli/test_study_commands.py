import pytest
import xarray as xr
from click.testing import CliRunner

from koopman_core.cli import main


@pytest.fixture
def koopman(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KOOPMAN_OFFLINE", "1")
    return lambda line: CliRunner().invoke(main, line.split())


def test_a_written_data_set_serves_an_experiment(koopman):
    assert koopman("dataset noaa -o made.nc").exit_code == 0
    assert xr.load_dataset("made.nc")["noaa"].sizes == {"time": 10, "lat": 36, "lon": 72}
    result = koopman("experiment noaa --data made.nc --keep 6 --kernel grbf --bandwidth 2.5")
    assert "noaa (stand-in), seed 0: column 5 of 6" in result.output
    assert "gaussian" in result.output and "laplacian" not in result.output
    assert "not the data set lorenz" in koopman("experiment lorenz --data made.nc").output
    assert "is an input" in koopman("dataset noaa --path made.nc -o made.nc").output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dataset burger -o a.nc", "burgers"),
        ("dataset cylinder -o a.csv", "must end in .nc"),
        ("dataset cylinder -o absent/a.nc", "no folder absent"),
        ("experiment noaa --keep 11", "has 10 snapshots"),
        ("experiment noaa --bandwidth 0", "--bandwidth"),
        ("experiment noaa --bandwidth nan", "bandwidth"),
    ],
)
def test_bad_requests_are_refused(koopman, line, message):
    result = koopman(line)
    assert result.exit_code in (1, 2)
    assert message in result.output
