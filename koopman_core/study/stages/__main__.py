"""`python -m koopman_core.study.stages STAGE SETTINGS_JSON OUTPUTS... INPUTS...`, as the rules call it."""

import json
import sys
from importlib import import_module

from pydantic import validate_call

from koopman_core.errors import KoopmanError

if __name__ == "__main__":
    stage, settings, *paths = sys.argv[1:]
    run = validate_call(import_module(f"{__package__}.{stage}").run)
    try:
        run(*paths, **json.loads(settings))
    except KoopmanError as error:
        sys.exit(f"Error while making {paths[0]}: {error}")
