"""Child processes that never outlive their parent, and the loopback ports that they listen on."""

import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from stream_app.errors import UserError

LOOPBACK = "127.0.0.1"

# The system closes the guard's standard input when the parent ends, even by kill -9.
GUARD = "import os, sys\nfor pid in sys.stdin.read().split(): os.kill(int(pid), 9)"


class ChildProcess:
    """A program with its output in a log file, ended by `stop`, `kill` or the parent's death.

    It runs in its own session, so Ctrl-C reaches the parent alone, which can then stop its
    children in order.
    """

    def __init__(
        self, command: Sequence[str], log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", GUARD],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=environment,
                start_new_session=True,
            )
        assert self._guard.stdin is not None
        self._guard.stdin.write(b"%d\n" % self._process.pid)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        if self._process.poll() is None:
            return True
        self._dismiss_guard()
        return False

    def wait(self, timeout: float | None = None) -> int:
        status = self._process.wait(timeout)
        self._dismiss_guard()
        return status

    def stop(self, patience: float = 30) -> None:
        """Ask the program to end, and kill it after `patience` seconds or a second Ctrl-C."""
        self._process.terminate()
        try:
            self.wait(patience)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self.wait()

    def _dismiss_guard(self) -> None:
        # The child's id is free for reuse now, so the guard must never fire.
        if self._guard.returncode is None:
            self._guard.kill()
            self._guard.communicate()


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def require_free_port(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        cause = str(error.strerror).split(" (")[0].lower()
        raise UserError(
            f"Cannot listen on {LOOPBACK}:{port}: {cause}. Choose another with --port."
        ) from error
