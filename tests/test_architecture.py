import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "koopman_core"
LAYERS = [
    {"numerics"},
    {"series"},
    {"selection"},
    {"methods"},
    {"reconstruction", "spectra"},
    {"ordering"},
    {"io", "datasets", "plots"},
    {"study"},
    {"cli"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imports():
    for path in PACKAGE.glob("*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield path.relative_to(PACKAGE), (node.module or "").split(".")
            elif isinstance(node, ast.Import):
                yield from ((path.relative_to(PACKAGE), alias.name.split(".")) for alias in node.names)


def test_imports_point_one_way():
    upward = [
        (str(path), ".".join(module))
        for path, module in imports()
        if module[0] == "koopman_core"
        and len(module) > 1
        and HEIGHT.get(module[1], 0) > HEIGHT[path.parts[0]]
    ]
    assert upward == []


def test_only_learned_methods_import_jax():
    users = {path.parts[:2] for path, module in imports() if module[0] in ("jax", "equinox", "optax")}
    assert users == {("methods", "learned")}
