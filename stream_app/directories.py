"""A data directory belongs to one process at a time."""

import fcntl
from pathlib import Path
from typing import TextIO

from stream_app.errors import UserError


def claim_directory(directory: Path, owner: str) -> TextIO:
    """Make and lock the directory. Closing the returned file, or exiting, lets it go."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = (directory / "lock").open("w")
    except OSError as error:
        raise UserError(f"Cannot use {directory}: {error.strerror}. Set --data-dir.") from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise UserError(
            f"Another {owner} is using {directory}. Give each its own --data-dir."
        ) from None
    return lock
