"""Compare a quick run with the committed baselines. Run as a script, this rewrites them."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from koopman_core.study.metrics import ROUNDING
from koopman_core.study.tables import read_tables
from koopman_core.study.verdicts import DEFECTIVE

BASELINES = Path(__file__).parent / "workflow" / "baselines"
THUMBNAIL = (240, 240)
FIGURE_TOLERANCE = 4  # root mean square difference of thumbnails, out of 255
TABLE_TOLERANCE = 0.05
DIVERGED = 10
PRECISE = 1e-4  # held-out errors below this move with the rounding of the fit
# These studies measure rounding itself, so only their existence is checked.
ABOUT_ROUNDING = ("convolutional_crowding", "havok_routes")
# Estimates from defective eigenvectors are rounding noise. These are their panels, as shares of the
# figure: left, top, right, bottom.
DEFECTIVE_PANELS = {
    r"(cylinder|seattle|lorenz|rossler|noaa)_values": [(0, 0, 1, 0.47)],
    r"(cylinder|seattle|noaa)_snapshot": [(0, 0.19, 0.88, 0.39), (0, 0.57, 0.88, 0.78)],
    r"(lorenz|rossler)_snapshot": [(0.2, 0, 0.6, 1)],
}
EWE_ERRORS = ["relative_l2", "ewe_sum", "ewe_median", "ewe_max"]


def reproduce_command(directory, *arguments):
    return [sys.executable, "-m", "koopman_core", "reproduce", "--quick", "-d", directory, *arguments]


def reproduce(directory, *arguments, **environment):
    """The quick workflow, on stand-ins unless `environment` says otherwise, and all that it printed."""
    return subprocess.run(
        reproduce_command(directory, *arguments),
        env=os.environ | {"KOOPMAN_OFFLINE": "1"} | environment,
        cwd=directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def compared(suffix):
    return [path.name for path in sorted(BASELINES.glob(f"*{suffix}")) if path.stem not in ABOUT_ROUNDING]


def thumbnail(path):
    """Shrinking keeps the baselines small, and averages out antialiasing."""
    image = Image.open(path).convert("RGB")
    image.thumbnail(THUMBNAIL, Image.Resampling.BOX, reducing_gap=None)
    for pattern, boxes in DEFECTIVE_PANELS.items():
        for box in boxes if re.search(pattern, path.stem) else []:
            image.paste("white", tuple(np.multiply(box, 2 * image.size).astype(int)))
    return image


def as_figure(image):
    figure = Figure(figsize=image.size, dpi=1)
    figure.figimage(np.asarray(image))
    return figure


def comparable(table):
    """`table` with the digits that depend on the BLAS build replaced by their class."""
    table = table.drop(columns=["note"], errors="ignore")
    if "eigenvector_condition" in table:
        defective = table["eigenvector_condition"] > DEFECTIVE
        table.loc[defective & (table["reading"] != "replay-powers"), EWE_ERRORS] = np.nan
        table.loc[table["relative_l2"] < ROUNDING, EWE_ERRORS] = 0
        table.loc[table["relative_l2"] > DIVERGED, EWE_ERRORS] = np.inf
        # The wake is single precision, and its entries nearest zero decide these two.
        table.loc[table["dataset"] == "cylinder", ["ewe_sum", "ewe_max"]] = np.nan
        table["eigenvector_condition"] = defective
        table["gram_condition"] = table["gram_condition"].clip(upper=DEFECTIVE)
    if "coverage" in table:
        table["auto_error"] = table["error"].where(table["method"] == "auto")
        table.loc[(table["method"] == "auto") | (table["error"] < PRECISE), ["error", "coverage"]] = 0
    if "laplacian_error" in table:
        errors = ["laplacian_error", "gaussian_error"]
        table[errors] = table[errors].clip(upper=DIVERGED)
        table.loc[table["verdict"] == "undetermined", errors] = np.nan
        table = table.drop(columns=["claim"], errors="ignore")
    return table


def assert_tables_agree(table, baseline):
    table, baseline = comparable(table), comparable(baseline)
    if "auto_error" in table:  # Rounding can tip auto's choice between close estimators.
        logarithms = [np.log2(side.pop("auto_error").clip(lower=PRECISE)) for side in (table, baseline)]
        np.testing.assert_allclose(*logarithms, atol=1)
    pd.testing.assert_frame_equal(table, baseline, check_dtype=False, rtol=TABLE_TOLERANCE, atol=ROUNDING)


def refresh(results):
    shutil.rmtree(BASELINES, ignore_errors=True)
    BASELINES.mkdir(parents=True)
    for path in (results / "figures").glob("*.png"):
        thumbnail(path).quantize(256, kmeans=20, dither=Image.Dither.NONE).save(
            BASELINES / path.name, optimize=True
        )
    for path in (results / "tables").glob("*.csv"):
        table = read_tables([path]).drop(columns=["note", "claim"], errors="ignore")
        table.to_csv(BASELINES / path.name, index=False, float_format="%.4g")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run = reproduce(folder)
        if run.returncode:
            sys.exit(run.stdout)
        refresh(Path(folder, "results"))
    print(f"Rewrote {BASELINES}. Look at the differences before you commit them.")
