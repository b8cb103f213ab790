"""Running short of file descriptors."""

import resource
import socket
import time
from contextlib import ExitStack, suppress

from benchmarks.stalls.keys import DENSITY
from benchmarks.stalls.trial import Trial
from tests.kafka.harness import LIVECURVE

_CLIENTS_A_SECOND = 200
_KEYS = [f"k{number}" for number in range(200)]  # some for every shard


def _limited(option: str, files: int) -> list[str]:
    return ["sh", "-c", f'ulimit {option} {files} && exec "$@"', "sh", *LIVECURVE]


def _count_a_row_each(trial: Trial, n: int) -> None:
    trial.produce((key, {"x": 0.5}) for key in _KEYS)
    trial.expect({("m", key): n for key in _KEYS})


def slow_clients(trial: Trial) -> str:
    """3,000 HTTP clients, 200 a second, that never finish or never read; 1,024 files allowed."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    trial.prepare([DENSITY])
    worker = trial.start(program=_limited("-n", 1024)).wait_until_ready()
    unfinished = b"GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\nX-Slow: "
    unread = b"GET /static/vendor/uPlot.iife.min.js HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
    with ExitStack() as clients:
        for n in (1, 2, 3):
            for request in [unfinished, unread] * 500:
                client = clients.enter_context(socket.create_connection(("127.0.0.1", worker.port)))
                with suppress(ConnectionError):  # it has already had to make room
                    client.sendall(request)
                time.sleep(1 / _CLIENTS_A_SECOND)
            _count_a_row_each(trial, n)
        trial.terminate(worker)
    assert "Too many open files" not in worker.log.read_text(), "it ran out of files"
    return f"All {3 * len(_KEYS)} rows sent meanwhile are counted"


def few_files(trial: Trial) -> str:
    """16 shards under a limit of 256 files."""
    trial.prepare([DENSITY])
    words = trial.refusal(_limited("-n", 256))
    assert "open files" in words, words
    trial.start(program=_limited("-Sn", 256))
    _count_a_row_each(trial, 1)
    refusal = words.partition(". ")[0]
    return f"A soft limit is raised, and all rows are counted. A hard one is refused: {refusal}"


CASES = [slow_clients, few_files]
