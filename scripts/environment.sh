# Sourced by the other scripts.
#
# `ensure_environment SET` installs requirements/SET.txt and this package into one virtual environment,
# and puts it first on PATH. All sets pin the same versions, so they can share it.
# KOOPMAN_VENV moves the environment from .venv, and PYTHON names the interpreter that makes it.

KOOPMAN_ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"

find_python() {
    local candidate
    for candidate in "${PYTHON:-python3}" python3.13 python3.12 python3.11 python; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "Python 3.11 or newer is needed. Install it, or set PYTHON to its path." >&2
    return 1
}

ensure_environment() {
    local venv="${KOOPMAN_VENV:-$KOOPMAN_ROOT/.venv}"
    local pins="$KOOPMAN_ROOT/requirements/$1.txt"
    local stamp="$venv/installed-$1"
    local wanted python
    # The path is part of the stamp because a moved or copied environment still points at the old checkout.
    wanted="$KOOPMAN_ROOT $(cat "$pins" "$KOOPMAN_ROOT/pyproject.toml" | cksum)"
    if [[ ! -x "$venv/bin/python" || "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]]; then
        echo "Installing requirements/$1.txt into $venv" >&2
        if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
            python="$(find_python)"
            "$python" -m venv "$venv"
        fi
        local install=("$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps)
        "${install[@]}" --requirement "$pins"
        "${install[@]}" --editable "$KOOPMAN_ROOT"
        echo "$wanted" >"$stamp"
    fi
    PATH="$(cd "$venv/bin" && pwd):$PATH"
}
