"""The peers, installed and built once into the user's cache, apart from the product."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks.speed.stage import Failed

_HERE = Path(__file__).parent


def python() -> Path:
    """The interpreter of an environment that holds requirements.txt."""
    requirements = _HERE / "requirements.txt"

    def install(folder: Path) -> None:
        _run(sys.executable, "-m", "venv", folder)
        _run(folder / "bin" / "python", "-m", "pip", "install", "-q", "-r", requirements)

    return _cached(f"python{sys.version_info.minor}", [requirements], install) / "bin" / "python"


def classpath() -> str:
    """Of the Kafka Streams program."""
    project = _HERE / "peers" / "kafka_streams"

    def build(folder: Path) -> None:
        shutil.copytree(project, folder)
        goals = ("compile", "dependency:copy-dependencies")
        _run("mvn", "--batch-mode", "--quiet", "--file", folder / "pom.xml", *goals)

    sources = sorted(path for path in project.rglob("*") if path.is_file())
    target = _cached("kafka-streams", sources, build) / "target"
    return os.pathsep.join([str(target / "classes"), str(target / "dependency" / "*")])


def _cached(name: str, sources: list[Path], make: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    folder = user_cache_path("livecurve") / "peers" / f"{name}-{digest}"
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        make(folder)
        (folder / "complete").touch()
    return folder


def _run(*command: str | Path) -> None:
    if not shutil.which(command[0]):
        raise Failed(f"this peer needs `{command[0]}` on the PATH")
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise Failed(f"`{' '.join(map(str, command))}` failed: {done.stdout[-500:]}")
