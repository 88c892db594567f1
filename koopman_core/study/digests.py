"""Digests of source code. A rule keeps one in its params, so that it reruns when that code changes."""

import ast
from functools import cache
from hashlib import sha256
from pathlib import Path

PACKAGE = "koopman_core"
ROOT = Path(__file__).resolve().parents[1]

# What a module loads by name or reads from disk, which its import statements do not show.
HIDDEN_SOURCES = {
    "__init__.py": ["methods/**/*.py", "reconstruction/**/*.py"],
    "io/model_parts.py": ["methods/**/*.py", "selection/*.py"],
    "io/formats.py": ["io/**/*.py"],
    "io/models.py": ["methods/**/*.py"],
    "methods/learned/method.py": ["methods/learned/*.py"],
    "methods/__init__.py": ["methods/**/*.py"],
    "study/report.py": ["study/templates/*"],
}


def source_digest(*modules: str, root: Path = ROOT) -> str:
    """A digest of `modules`, named from inside the package, and of all that they import from it."""
    digest = sha256()
    for file in sorted(source_files(*modules, root=root)):
        digest.update(file.relative_to(root).as_posix().encode() + file.read_bytes())
    return digest.hexdigest()[:16]


def source_files(*modules: str, root: Path = ROOT) -> set[Path]:
    pending = [file for module in modules if (file := _file_of(f"{PACKAGE}.{module}", root))]
    found: set[Path] = set()
    while pending:
        if (file := pending.pop()) not in found:
            found.add(file)
            pending += _direct_sources(file, root)
    return found


@cache
def _direct_sources(file: Path, root: Path) -> list[Path]:
    if file.suffix != ".py":
        return []
    files: list[Path | None] = []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            files += [_file_of(alias.name, root) for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            module = _file_of(node.module, root)
            files += [_file_of(f"{node.module}.{alias.name}", root) or module for alias in node.names]
    for pattern in HIDDEN_SOURCES.get(file.relative_to(root).as_posix(), []):
        files += root.glob(pattern)
    return [source for source in files if source]


def _file_of(module: str, root: Path) -> Path | None:
    package, *parts = module.split(".")
    if package != PACKAGE:
        return None
    candidates = [root.joinpath(*parts, "__init__.py"), root.joinpath(*parts).with_suffix(".py")]
    return next((file for file in candidates if file.is_file()), None)
