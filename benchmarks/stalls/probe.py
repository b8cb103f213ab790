"""Watches a worker until it ends: `python probe.py PID URL`.

Each line is the longest wait for /healthz so far, in seconds, and the peak of resident bytes. It is
a process of its own, so that nothing else that the benchmark does adds to the wait.
"""

import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

PAUSE_SECONDS = 0.05


def peak_bytes(pid: str) -> int:
    """0 once the process has ended."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return 0


def watch(pid: str, url: str) -> None:
    slowest, peak, asked = 0.0, 0, None
    while resident := peak_bytes(pid):
        asked = asked or time.monotonic()
        try:
            urllib.request.urlopen(f"{url}/healthz").close()
            is_over = True
        except OSError as error:
            # A dropped request goes on waiting. A refused one came before the start or the end.
            is_over = isinstance(getattr(error, "reason", None), ConnectionRefusedError)
        slowest, peak = max(slowest, time.monotonic() - asked), max(peak, resident)
        print(slowest, peak, flush=True)
        if is_over:
            asked = None
            time.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    watch(*sys.argv[1:])
