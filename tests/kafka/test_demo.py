import re
import signal
import socket
import subprocess
import urllib.request

import psutil

from tests.kafka.harness import LIVECURVE


def test_the_demo_converges_flags_the_fault_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("LIVECURVE_KAFKA_ID", "not a valid id, and not the demo's")
    # The fault comes at 12 seconds, and the alarm ends the test.
    command = [*LIVECURVE, "demo", "--seconds", "20"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as demo:
        shown = ""
        for line in demo.stdout:
            shown += line
            if page := re.match(r"Live page: (\S+)", line):
                family = psutil.Process(demo.pid).children(recursive=True)
                assert b"<html" in urllib.request.urlopen(page[1]).read()
            if "drifted" in line:
                demo.send_signal(signal.SIGINT)
                break
        shown += demo.stdout.read()
    assert demo.returncode == 0, shown
    assert set(re.findall(r"(T\d+) has drifted: -", shown)) == {"T04"}, shown
    errors = [float(cmse.replace(",", "")) for cmse in re.findall(r"CMSE ([\d.,]+)", shown)]
    assert errors[-1] < max(errors) / 2, shown
    assert re.search(r"\d,\d{3} updates/s", shown), shown
    assert len(family) >= 2 and not any(process.is_running() for process in family)
    assert not list(tmp_path.glob("livecurve-*"))


def test_a_port_in_use_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run(
            [*LIVECURVE, "demo", "--port", str(port)], capture_output=True, text=True
        )
    assert done.returncode == 1
    assert done.stderr == (
        f"livecurve: Cannot listen on 127.0.0.1:{port}: address already in use."
        " Choose another with --port.\n"
    )
