"""One shard's partition of the RocksDB table: a local copy of a prefix of its changelog.

Each write is atomic with the changelog offset that it reaches, and nothing is written that the
changelog has not committed. So the copy can be behind, or thrown away, but never ahead.
"""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import msgspec
import rocksdict

from stream_app.config.settings import MEGABYTE
from stream_app.errors import UserError
from stream_app.wire import stored
from stream_app.wire.catalog import NO_LEADER_EPOCH, Seen
from stream_app.wire.stored import (
    PAGE_MARK,
    PROGRESS_KEY,
    SUMMARY_MARK,
    Entry,
    Progress,
    Summary,
)
from stream_app.worker import hooks
from stream_app.worker.open_files import DATABASE_FILES

_MARK_KEY = b"!mark"  # no key of the changelog is like it
_DISK_FAULTS = ("No space", "quota", "too large", "Permission denied", "Read-only", "Too many open")


class DamagedStore(Exception):
    """The local copy is unusable, and must be rebuilt from the changelog."""


class _Mark(msgspec.Struct):
    topic_id: str
    offset: int
    written: float
    leader_epoch: int = NO_LEADER_EPOCH


def database_options(cache_megabytes: int) -> rocksdict.Options:
    """Options for all partitions, which share one cache of states."""
    blocks = rocksdict.BlockBasedOptions()
    blocks.set_block_cache(rocksdict.Cache(cache_megabytes * MEGABYTE))
    blocks.set_bloom_filter(10, block_based=False)
    blocks.set_cache_index_and_filter_blocks(True)
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(blocks)
    options.set_write_buffer_size(4 * MEGABYTE)
    # A compaction rewrites most of a shard, so let many of these small files gather first.
    options.set_level_zero_file_num_compaction_trigger(16)
    options.set_level_zero_slowdown_writes_trigger(32)
    options.set_level_zero_stop_writes_trigger(48)
    options.set_compression_type(rocksdict.DBCompressionType.none())  # states are mostly floats
    options.set_max_open_files(DATABASE_FILES)
    options.set_keep_log_file_num(2)
    return options


class ShardStore:
    def __init__(self, table: hooks.Store, shard: int, changelog_id: str) -> None:
        self._table = table
        self._shard = shard
        self._changelog_id = changelog_id
        self._path = table.partition_path(shard)
        # The changelog is the log: a crash loses only the latest writes, with their mark.
        self._unlogged = rocksdict.WriteOptions()
        self._unlogged.disable_wal = True  # type: ignore[method-assign, assignment]
        self.seen = Seen()  # of the changelog

    def open(self, tombstone_seconds: float) -> None:
        """A copy that is not well within `tombstone_seconds` may have missed a deletion."""
        with self._database() as database:
            raw = database.get(_MARK_KEY)
        mark = msgspec.msgpack.decode(raw, type=_Mark) if raw else None
        if (
            mark
            and mark.topic_id == self._changelog_id
            and time.time() - mark.written < tombstone_seconds / 2
        ):
            self.seen = Seen(mark.offset, mark.leader_epoch)
        else:
            self.wipe()

    def close(self) -> None:
        with suppress(Exception):  # rocksdict raises nothing narrower; the changelog has it all
            self._table.close(self._shard)

    def wipe(self) -> None:
        self.close()
        shutil.rmtree(self._path, ignore_errors=True)
        self.seen = Seen()

    def read(self, key: bytes) -> bytes | None:
        with self._database() as database:
            value: bytes | None = database.get(key)
        return value

    def progress(self) -> Progress:
        raw = self.read(PROGRESS_KEY)
        return stored.load(Progress, raw) if raw else Progress()

    def summaries(self) -> dict[bytes, Summary]:
        return {key[1:]: stored.load(Summary, raw) for key, raw in self._marked(SUMMARY_MARK)}

    def pages(self) -> list[tuple[bytes, bytes]]:
        return self._marked(PAGE_MARK)

    def write(self, entries: Iterable[Entry], seen: Seen) -> None:
        """Apply committed changelog records, which end just before `seen.offset`."""
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in stored.indexed(entries):
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        mark = _Mark(self._changelog_id, seen.offset, time.time(), seen.leader_epoch)
        batch.put(_MARK_KEY, msgspec.msgpack.encode(mark))
        with self._database() as database:
            database.write(batch, self._unlogged)
        self.seen = seen

    def _marked(self, mark: bytes) -> list[tuple[bytes, bytes]]:
        found = []
        with self._database() as database:
            cursor = database.iter()
            cursor.seek(mark)
            while cursor.valid() and (key := cursor.key()).startswith(mark):
                found.append((key, cursor.value()))
                cursor.next()
            cursor.status()
        return found

    @contextmanager
    def _database(self) -> Iterator[rocksdict.Rdict]:
        try:
            yield self._table.open(self._shard)
        except Exception as error:
            if any(fault in str(error) for fault in _DISK_FAULTS):
                raise UserError(
                    f"Cannot write to {self._path}: {error}. Nothing is lost; make room, or set"
                    " --data-dir, and start again."
                ) from None
            raise DamagedStore(f"{self._path}: {error}") from None
