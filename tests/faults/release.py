"""The last release, taken out of git's history and compiled in a cache of its own."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import platformdirs

from tests.faults.load import MODELS
from tests.programs import REPOSITORY, program

COMMIT = "a79e430"  # 0.1.0, which stores format 1
# Without -P, the working directory's packages would come before the release's.
PROGRAM = (sys.executable, "-P", "-m", "stream_app")
_COMPILE = """
import json, sys
from stream_app.config import model_settings
from stream_app.engine import check_models
from stream_app.service import warm_up
warm_up(check_models([model_settings(**model) for model in json.loads(sys.argv[1])]))
"""


@cache
def environment():
    """The variables under which PROGRAM is the release. The first call ever takes minutes."""
    folder = platformdirs.user_cache_path("livecurve") / "releases" / COMMIT
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        _export(Path(tempfile.mkdtemp(dir=folder.parent))).rename(folder)
    variables = {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": str(folder / "compiled")}
    compiling = [sys.executable, "-P", "-c", _COMPILE, json.dumps(MODELS)]
    subprocess.run(compiling, env=os.environ | variables, check=True)
    return variables


def _export(folder):
    archive = [program("git"), "-C", REPOSITORY, "archive", COMMIT, "estimators", "stream_app"]
    packed = subprocess.run(archive, stdout=subprocess.PIPE, check=True).stdout
    subprocess.run([program("tar"), "-x", "-C", folder], input=packed, check=True)
    return folder
