"""Kafka's jars: fetched once by Maven coordinates, and checked against `jars.lock`.

A jar enters the cache only by a rename after its sum has matched, so an interrupted or
concurrent download leaves nothing half written.
"""

import hashlib
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import platformdirs
from rich.console import Console
from rich.progress import track

from stream_app.errors import UserError


@dataclass(frozen=True)
class Jar:
    sha256: str
    group: str
    artifact: str
    version: str
    classifier: str = ""

    @property
    def filename(self) -> str:
        return "-".join(filter(None, (self.artifact, self.version, self.classifier))) + ".jar"

    def matches(self, path: Path) -> bool:
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256


def locked_jars(lock: Path | None = None) -> list[Jar]:
    lines = (lock or resources.files("stream_app.local_broker") / "jars.lock").read_text()
    entries = (line.split() for line in lines.splitlines() if not line.startswith("#"))
    return [Jar(sha256, *coordinates.split(":")) for sha256, coordinates in entries]


def kafka_version() -> str:
    return next(jar.version for jar in locked_jars() if jar.artifact == "kafka-clients")


def cache_directory() -> Path:
    return platformdirs.user_cache_path("livecurve") / "kafka"


def fetch_jars(directory: Path | None = None, lock: Path | None = None) -> list[Path]:
    """The paths of all the jars, after downloading any that is absent or damaged."""
    directory = directory or cache_directory()
    jars = locked_jars(lock)
    wanted = [jar for jar in jars if not jar.matches(directory / jar.filename)]
    if wanted:
        directory.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(max_workers=6) as pool:
            downloads = pool.map(lambda jar: download(jar, directory), wanted)
            title = "Fetching Apache Kafka (45 MB, once)"
            for _ in track(downloads, title, total=len(wanted), console=Console(stderr=True)):
                pass
    return [directory / jar.filename for jar in jars]


def download(jar: Jar, directory: Path) -> None:
    from jgo.maven import MavenContext

    mirror = os.environ.get("MAVEN_MIRROR_URL")
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        maven = MavenContext(
            repo_cache=Path(scratch),
            remote_repos={"mirror": mirror.rstrip("/")} if mirror else None,
            timeout=30,
        )
        try:
            release = maven.project(jar.group, jar.artifact).at_version(jar.version)
            path = release.artifact(jar.classifier).resolve()
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"Could not download {jar.filename} ({type(error).__name__}). Check the network, "
                f"name a Maven mirror in MAVEN_MIRROR_URL, or copy the jars into {directory}."
            ) from error
        if not jar.matches(path):
            raise UserError(
                f"The downloaded {jar.filename} does not have the SHA-256 sum {jar.sha256}, "
                "so it was discarded. Try again, or check the Maven mirror."
            )
        path.replace(directory / jar.filename)
