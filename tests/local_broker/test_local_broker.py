import hashlib
import socket
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from stream_app.errors import UserError
from stream_app.local_broker import LocalBroker, jars
from tests.kafka.harness import eventually

PARENT = """
import pathlib, sys, time
from stream_app.local_broker import ChildProcess
child = ChildProcess(["sleep", "60"], pathlib.Path(sys.argv[1]))
print(child.pid, flush=True)
time.sleep(60)
"""


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_child_dies_with_a_killed_parent(tmp_path):
    command = [sys.executable, "-c", PARENT, tmp_path / "log"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        family = psutil.Process(parent.pid).children()
        parent.kill()
    assert child in [process.pid for process in family]
    eventually(lambda: all(map(has_ended, family)), "the children to end", seconds=20)


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UserError, match=f"127.0.0.1:{port}: address already in use"):
            LocalBroker(tmp_path, port).start()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A Maven repository on loopback that holds one jar, of the content "kafka"."""
    folder = tmp_path / "mirror" / "org" / "example" / "small" / "1.0"
    folder.mkdir(parents=True)
    (folder / "small-1.0.jar").write_text("kafka")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("MAVEN_MIRROR_URL", f"http://127.0.0.1:{server.server_port}")
        yield
        server.shutdown()


def lock(monkeypatch, content):
    jar = jars.Jar(hashlib.sha256(content).hexdigest(), "org.example", "small", "1.0")
    monkeypatch.setattr(jars, "locked_jars", lambda _: [jar])


def test_a_damaged_jar_is_fetched_again(tmp_path, monkeypatch, mirror):
    lock(monkeypatch, b"kafka")
    [path] = jars.fetch_jars(tmp_path / "cache")
    path.write_text("kaf")
    assert jars.fetch_jars(tmp_path / "cache")[0].read_text() == "kafka"


def test_a_download_with_the_wrong_sum_is_discarded(tmp_path, monkeypatch, mirror):
    lock(monkeypatch, b"something else")
    with pytest.raises(UserError, match="SHA-256"):
        jars.fetch_jars(tmp_path / "cache")
    assert not list((tmp_path / "cache").iterdir())
