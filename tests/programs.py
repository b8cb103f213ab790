"""Programs that some tests drive."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[1]


def program(name):
    """Its path. Without it the test is skipped, but in CI it fails."""
    beside_python = str(Path(sys.executable).parent)
    if path := shutil.which(name, path=os.pathsep.join([beside_python, os.environ["PATH"]])):
        return path
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    stop(f"{name} is not on PATH")


def output_of(name, *arguments, **options):
    """Run a program, which must succeed."""
    command = [program(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
