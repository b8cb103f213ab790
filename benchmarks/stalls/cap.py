"""The cap on a worker's memory: a cgroup inside our own, where this machine allows one."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CAP_BYTES = 2 << 30

_JOIN = 'echo $$ > "$0" && exec "$@"'


@contextmanager
def capped() -> Iterator[list[str]]:
    """Words that run the command after them under the cap. None, if there can be no cap."""
    own = re.search(r"^\d+:memory:/(.*)$", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    parent = own and Path("/sys/fs/cgroup/memory", own[1])
    if not (parent and os.access(parent, os.W_OK)):
        yield []
        return
    group = parent / f"livecurve-stalls-{os.urandom(4).hex()}"
    group.mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text(str(CAP_BYTES))
        (group / "memory.swappiness").write_text("0")
        yield ["sh", "-c", _JOIN, str(group / "cgroup.procs")]
    finally:
        group.rmdir()
