import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from workflow_baselines import reproduce, reproduce_command

from koopman_core.datasets.download import FILES
from koopman_core.study.launch import workflow_root
from koopman_core.study.records import StudyRecord

pytestmark = pytest.mark.xdist_group("workflow")
GATHERING = {"tables", "heldout_figure", "report"}


def planned(folder, *arguments, **environment):
    """The jobs of a dry run, by their logs: "readings/burgers", "report"."""
    run = reproduce(folder, *arguments, "--dry-run", **environment)
    assert run.returncode == 0, run.stdout
    return set(re.findall(r"log: logs/(\S+)\.log", run.stdout))


def test_a_second_run_does_nothing(quick_run):
    run = reproduce(quick_run)
    assert run.returncode == 0
    assert "Nothing to be done" in run.stdout


def test_a_changed_setting_and_a_lost_figure_rerun_only_what_depends_on_them(finished):
    (finished / "changes.yaml").write_text("datasets: {cylinder: {protocol: {shown: 50}}}")
    (finished / "results/figures/fig15_lorenz_attractor.png").unlink()
    expected = {"readings/cylinder", "figures/cylinder", "figures/lorenz", *GATHERING}
    assert planned(finished, "--configfile", "changes.yaml") == expected


def test_changed_code_reruns_only_what_depends_on_it(finished, tmp_path):
    checkout = tmp_path / "checkout"
    for folder in ["koopman_core", "workflow", "config"]:
        shutil.copytree(workflow_root() / folder, checkout / folder)
    for file in ["Snakefile", "environment.yml"]:
        shutil.copy(workflow_root() / file, checkout)
    for module in ["plots/paper/orbits.py", "datasets/noaa.py"]:
        with (checkout / "koopman_core" / module).open("a") as source:
            source.write("EDITED = True\n")
    jobs = planned(finished, PYTHONPATH=str(checkout))
    figures = {job for job in jobs if job.startswith("figures/")}
    assert len(figures) == 7
    assert jobs - figures == {"dataset/noaa", "readings/noaa", "heldout/noaa", *GATHERING}


def test_the_target_learned_adds_to_the_report(finished):
    assert planned(finished, "learned") == {"topic/learned", "report"}


def test_real_data_replaces_the_stand_ins(finished):
    mirror = Path(os.environ.get("KOOPMAN_DATA_MIRROR", "absent")).resolve()
    if not all((mirror / file.name).is_file() for file in FILES.values()):
        pytest.skip("KOOPMAN_DATA_MIRROR does not hold the real files")
    run = reproduce(finished, "data/seattle.nc", KOOPMAN_OFFLINE="0", KOOPMAN_DATA_MIRROR=str(mirror))
    assert run.returncode == 0, run.stdout
    assert StudyRecord.open(finished / "data/seattle.nc").source == "measured"
    # Back offline, the real data stays, and what was made from its stand-in is made again.
    assert planned(finished) == {"readings/seattle", "heldout/seattle", "figures/seattle", *GATHERING}


def test_a_killed_run_resumes_and_a_live_one_keeps_others_out(tmp_path):
    os.mkfifo(tmp_path / "blocked")
    (tmp_path / "logs/dataset").mkdir(parents=True)
    # The job's shell sources this and waits on the pipe, so the kill always finds the job under way.
    (tmp_path / "hold.sh").write_text("echo partial > data/burgers.nc; read < blocked")
    environment = os.environ | {"KOOPMAN_OFFLINE": "1", "BASH_ENV": str(tmp_path / "hold.sh")}
    command = reproduce_command(tmp_path, "data/burgers.nc")
    first = subprocess.Popen(command, env=environment, cwd=tmp_path, start_new_session=True)
    try:
        while not (tmp_path / "data/burgers.nc").exists():
            assert first.poll() is None
            time.sleep(0.1)
        assert "Another run is working" in reproduce(tmp_path, "data/burgers.nc").stdout
    finally:
        os.killpg(first.pid, signal.SIGKILL)
        first.wait()
    run = reproduce(tmp_path, "data/burgers.nc")
    assert run.returncode == 0, run.stdout
    assert StudyRecord.open(tmp_path / "data/burgers.nc").values.shape == (101, 256)


def test_the_slurm_profile_submits_jobs_with_their_resources(tmp_path):
    (tmp_path / "mine.csv").write_text("time,a,b\n" + "".join(f"{t},{t % 3},{t * t}\n" for t in range(9)))
    (tmp_path / "mine.yaml").write_text("datasets: {mine: {path: mine.csv}}")
    submit = tmp_path / "submit"
    submit.write_text('#!/bin/sh\necho "$1 $2" >> "$(dirname "$0")/submitted"\nsh "$3" >&2\necho $$\n')
    submit.chmod(0o755)
    options = ["--slurm", "--executor", "cluster-generic", "--seconds-between-status-checks", "1"]
    options += ["--cluster-generic-submit-cmd", f"{submit} {{resources.mem_mb}} {{resources.runtime}}"]
    run = reproduce(tmp_path, "data/mine.nc", "--configfile", "mine.yaml", "-d", "a study", *options)
    assert run.returncode == 0, run.stdout
    assert (tmp_path / "submitted").read_text() == "2000 10\n"
    assert StudyRecord.open(tmp_path / "a study/data/mine.nc").values[-1].tolist() == [2, 64]
