"""The limit on open files, shared out so that HTTP clients never take what the shards need."""

import resource
from contextlib import suppress

from stream_app.errors import UserError

DATABASE_FILES = 32  # of one shard

_SHARD_FILES = DATABASE_FILES + 4  # with its producer's connections
_OWN_FILES = 128  # Python, the event loops, and the other connections to Kafka
# A client's socket, a file or another worker that answers it, and a socket that is being closed.
_CLIENT_FILES = 3
_FEWEST_CLIENTS, _MOST_CLIENTS = 16, 512


def claim_open_files(shards: int) -> int:
    """Raise the limit as far as allowed. Returns how many HTTP clients it has room for.

    Any worker may come to own every shard.
    """
    kept = _OWN_FILES + shards * _SHARD_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed, wanted = (kept + n * _CLIENT_FILES for n in (_FEWEST_CLIENTS, _MOST_CLIENTS))
    for limit in (needed, wanted, hard):  # macOS allows less than its hard limit says
        if limit > soft:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
                soft = limit
    if soft < needed:
        raise UserError(
            f"A worker with kafka.shards = {shards} needs {needed:,} open files, and this process"
            f" may have {soft:,}. Raise the hard limit to {wanted:,}: `ulimit -Hn`, systemd's"
            " LimitNOFILE or Docker's --ulimit nofile."
        )
    return min((soft - kept) // _CLIENT_FILES, _MOST_CLIENTS)
