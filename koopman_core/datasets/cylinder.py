"""Vorticity in the periodic wake of a cylinder at Reynolds number 100."""

from pathlib import Path

import numpy as np
import xarray as xr
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from koopman_core.datasets.labels import Source, axis, labelled
from koopman_core.datasets.navier_stokes import RADIUS, REYNOLDS, CylinderFlow
from koopman_core.datasets.shedding import measure_shedding
from koopman_core.errors import KoopmanError
from koopman_core.progress import track

SNAPSHOTS = 151
INTERVAL = 0.2
GRID = (199, 449)
QUICK_GRID = (45, 100)

# Cells around the cylinder -> Runge-Kutta steps per interval, limited by diffusion at the wall.
STEPS = {64: 5, 128: 12, 256: 24}
# Cells around the cylinder -> time to settle on that grid before the next one, or the record, begins.
SETTLING = {64: 100, 128: 100, 256: 60}
QUICK_SETTLING = {64: 100, 128: 70}


def make(quick: bool) -> xr.Dataset:
    """151 times by 199 by 449 points; the miniature has 45 by 100, from a simulation half as fine."""
    flow = _settled_flow(QUICK_SETTLING if quick else SETTLING)
    grid = QUICK_GRID if quick else GRID
    y, x = _coordinates(grid)
    position = x + 1j * y[:, None]
    fluid = np.abs(position) >= RADIUS
    radius, angle = np.abs(position[fluid]), np.angle(position[fluid])
    vorticity = np.zeros((SNAPSHOTS, *grid), np.float32)
    for snapshot in track(vorticity, "Recording the wake"):
        _run(flow, INTERVAL)
        snapshot[fluid] = flow.vorticity_at(radius, angle)
    return _label(
        vorticity,
        "simulated",
        f"Navier-Stokes on a log-polar grid of {flow.rings} by {flow.angles}; zero inside the cylinder",
        "Simulated by koopman-core, on the domain of Kutz et al. 2016",
    )


def read(path: Path) -> xr.Dataset:
    """`VORTALL` of CYLINDER_ALL.mat, whose 151 columns each hold a (199, 449) field in Fortran order."""
    advice = "Give CYLINDER_ALL.mat from the data archive of Kutz et al. 2016."
    try:
        columns = loadmat(path, variable_names=["VORTALL"], appendmat=False)["VORTALL"]
    except (OSError, KeyError, ValueError, IndexError, NotImplementedError, MatReadError) as error:
        raise KoopmanError(f"{path} is not a MATLAB v5 file with the variable VORTALL. {advice}") from error
    expected = (GRID[0] * GRID[1], SNAPSHOTS)
    if columns.shape != expected or columns.dtype.kind != "f" or not np.isfinite(columns).all():
        raise KoopmanError(
            f"VORTALL in {path} is not {expected[0]} by {expected[1]} finite numbers. {advice}"
        )
    vorticity = columns.reshape((*GRID, SNAPSHOTS), order="F").transpose(2, 0, 1)
    return _label(vorticity, "file", "VORTALL of the original file", "Kutz et al. 2016", file=path.name)


def _settled_flow(settling: dict[int, int]) -> CylinderFlow:
    """Trigger shedding on the coarsest grid, where the long transient is cheap, then refine."""
    flow = CylinderFlow(min(settling))
    _run(flow, 3, slip=0.5)
    for angles, duration in settling.items():
        if angles > flow.angles:
            flow = flow.refined()
        for _ in track(range(duration), f"Settling the wake on {angles} angles"):
            _run(flow, 1)
    return flow


def _run(flow: CylinderFlow, duration: float, slip: float = 0.0) -> None:
    flow.advance(duration, round(duration / INTERVAL) * STEPS[flow.angles], slip)


def _coordinates(grid: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    return np.linspace(-2, 2, grid[0]), np.linspace(-1, 8, grid[1])


def _label(vorticity: np.ndarray, source: Source, method: str, credit: str, **details: str) -> xr.Dataset:
    y, x = _coordinates(vorticity.shape[1:])
    strouhal, periodicity = measure_shedding(vorticity, INTERVAL)
    return labelled(
        "cylinder",
        vorticity,
        [
            axis("time", INTERVAL * np.arange(SNAPSHOTS), "time", "D/U"),
            axis("y", y, "cross-stream position", "D"),
            axis("x", x, "streamwise position", "D"),
        ],
        long_name="vorticity",
        units="U/D",
        title="Cylinder wake at Re = 100",
        source=source,
        method=method,
        credit=credit,
        reynolds=REYNOLDS,
        strouhal=strouhal,
        periodicity=periodicity,
        **details,
    )
