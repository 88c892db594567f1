import io
import subprocess
import sys

import pytest
from click.shell_completion import BashComplete
from commands import failure, koopman

from koopman_core.cli import main, progress


@pytest.mark.parametrize("arguments", [["--help"], ["reconstruct", "--help"]])
def test_help_imports_no_numerical_library(arguments):
    run = [sys.executable, "-X", "importtime", "-m", "koopman_core", *arguments]
    result = subprocess.run(run, capture_output=True, text=True, check=True)
    assert "Usage: koopman" in result.stdout and "click" in result.stderr and "numpy" not in result.stderr


def test_version_and_unknown_commands():
    assert koopman("--version").startswith("koopman, version ")
    assert "No such command 'fill'" in failure("fill")


def test_completion_offers_commands_and_methods():
    shell = BashComplete(main, {}, "koopman", "_KOOPMAN_COMPLETE")
    assert [item.value for item in shell.get_completions([], "fo")] == ["forecast"]
    assert [item.value for item in shell.get_completions(["fit", "--method"], "ha")] == ["hankel", "havok"]


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize(("seconds_per_item", "shown"), [(0.001, False), (1.0, True)])
def test_progress_is_shown_for_long_work_only(monkeypatch, terminal, seconds_per_item, shown):
    now, stderr = [0.0], io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    with progress.ProgressDisplay() as display:
        for _ in display(range(10), "Working", 10):
            now[0] += seconds_per_item
    assert ("Working" in stderr.getvalue()) == shown
