"""`python -m koopman_core` is the `koopman` command."""

from koopman_core.cli import main

main(prog_name="koopman")
