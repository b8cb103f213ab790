"""In a process of its own, since a hard limit cannot be raised again."""

import subprocess
import sys

import pytest

CLAIM = """
import resource, sys
from stream_app.worker.open_files import claim_open_files
resource.setrlimit(resource.RLIMIT_NOFILE, (256, int(sys.argv[1])))
print(claim_open_files(16), "clients within", resource.getrlimit(resource.RLIMIT_NOFILE)[0])
"""


@pytest.mark.parametrize(
    ("hard", "words"),
    [
        (4096, "512 clients within 4096"),
        (1024, "106 clients within 1024"),
        (256, "kafka.shards = 16 needs 752 open files, and this process may have 256"),
    ],
)
def test_the_limit_is_raised_and_shared_out_or_else_named(hard, words):
    done = subprocess.run([sys.executable, "-c", CLAIM, str(hard)], capture_output=True, text=True)
    assert words in done.stdout + done.stderr
