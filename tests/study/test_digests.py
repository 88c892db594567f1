from koopman_core.study.digests import HIDDEN_SOURCES, ROOT, source_files


def sources(*modules):
    return {file.relative_to(ROOT).as_posix() for file in source_files(*modules)}


def test_the_wake_depends_on_its_solver_and_on_no_plot_or_method():
    wake = sources("study.stages.dataset", "datasets.cylinder")
    assert "datasets/navier_stokes.py" in wake
    assert not [file for file in wake if file.startswith(("plots/", "methods/", "reconstruction/"))]


def test_stages_depend_on_what_they_load_indirectly():
    assert "numerics/kernels.py" in sources("study.stages.readings")
    assert {"methods/kedmd.py", "methods/flow/fill.py"} <= sources("study.stages.heldout")
    assert "study/templates/report.html" in sources("study.stages.report")


def test_every_module_that_imports_by_name_is_accounted_for():
    named_by_the_rule = {"datasets/__init__.py", "study/stages/topic.py", "study/stages/__main__.py"}
    importing = {
        file.relative_to(ROOT).as_posix()
        for file in ROOT.rglob("*.py")
        if "import_module(" in file.read_text()
    }
    assert {file for file in importing if not file.startswith("cli/")} <= {
        *HIDDEN_SOURCES,
        *named_by_the_rule,
    }
