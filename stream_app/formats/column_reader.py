"""Records' values to columns: whole lists where their types allow, else value by value.

Each value is read once, however many rows it stands for, so the work is in proportion to the bytes.
"""

import math
import struct
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, repeat
from types import NoneType
from typing import Any

import numpy as np

from stream_app.formats.columns import Fields, Floats, Integers, Labels
from stream_app.formats.limits import MAX_BATCH_ROWS, Reason, Unusable
from stream_app.formats.times import TimeField
from stream_app.formats.values import as_number, as_text


class ColumnReader:
    """Takes a batch's records in order, some at a time. A bad value rejects its record."""

    def __init__(self, fields: Fields, records: int, rejects: dict[int, Unusable]) -> None:
        self.counts = np.ones(records, np.int64)  # of each record's rows
        self.batched = False  # some record has arrays
        self._rejects = rejects
        self._timezone = fields.timezone
        self._numbers: dict[str, list[bytes]] = {name: [] for name in fields.numbers}
        self._texts = {name: _Texts() for name in fields.texts}
        self._times: dict[TimeField, list[bytes]] = {time: [] for time in fields.times}
        self._numeric = fields.numeric
        self._records = range(0)  # those being added
        self._sizes: dict[str, Integers] = {}  # how many values each of them has, by field

    def add(self, values: dict[str, list[Any]], records: int) -> None:
        """Each field's value in each of the next records."""
        self._records = range(self._records.stop, self._records.stop + records)
        packed = self._plain_numbers(values)
        self._sizes = {}
        if batched := self._arrays(values, packed):
            self.batched, counts = True, self._count_rows(batched)
            for name, column in values.items():
                values[name], self._sizes[name] = _flatten(column, counts)
            packed = self._plain_numbers(values)
        for name, numbers in self._numbers.items():
            read = packed.get(name) or self._read_numbers(name, values[name])
            numbers.append(self._by_row(name, read))
        for name, texts in self._texts.items():
            texts.codes.append(self._by_row(name, self._read_texts(name, values[name], texts)))
        for time, seconds in self._times.items():
            read = self._read_times(time, values[time.name], packed.get(time.name))
            seconds.append(self._by_row(time.name, read))

    def numbers(self) -> dict[str, Floats]:
        return {name: np.frombuffer(bytearray().join(p)) for name, p in self._numbers.items()}

    def texts(self) -> dict[str, Labels]:
        return {name: texts.labels() for name, texts in self._texts.items()}

    def times(self) -> dict[TimeField, Floats]:
        return {time: np.frombuffer(bytearray().join(p)) for time, p in self._times.items()}

    def _arrays(
        self, values: dict[str, list[Any]], packed: dict[str, bytes]
    ) -> dict[str, list[Any]]:
        """The columns in which some record has a batch. A time's parts are marked as no batch."""
        names = [name for name in values if name not in packed and list in map(type, values[name])]
        for time in self._times:
            if time.name in names:
                values[time.name] = list(map(time.mark_parts, values[time.name]))
        return {name: values[name] for name in names if list in map(type, values[name])}

    def _count_rows(self, columns: dict[str, list[Any]]) -> list[int]:
        """The number of rows in each record, which is 0 where its arrays are unusable."""
        lengths = [[len(v) if type(v) is list else -1 for v in each] for each in columns.values()]
        counts = lengths[0]
        alike = lengths.count(counts) == len(lengths)
        if not (alike and min(counts) >= 0 and max(counts) <= MAX_BATCH_ROWS):
            counts = [
                self._count_record(record, dict(zip(columns, sizes, strict=True)))
                for record, *sizes in zip(self._records, *lengths, strict=True)
            ]
        self.counts[self._records.start : self._records.stop] = counts
        return counts

    def _count_record(self, record: int, lengths: dict[str, int]) -> int:
        count, *others = {*lengths.values()} - {-1} or {1}
        if not others and count <= MAX_BATCH_ROWS:
            return count
        detail = ", ".join(f'"{name}" has {n} values' for name, n in lengths.items() if n >= 0)
        if others:
            self._rejects[record] = Unusable(Reason.RAGGED, detail)
        else:
            too_many = f"{detail}, over {MAX_BATCH_ROWS}"
            self._rejects[record] = Unusable(Reason.TOO_MANY_ROWS, too_many)
        return 0

    def _by_row(self, name: str, packed: bytes) -> bytes:
        """A field's values, of 8 bytes each, with a single value repeated for its record's rows."""
        if not self._sizes:
            return packed
        sizes, counts = self._sizes[name], self.counts[self._records.start : self._records.stop]
        if len(packed) == 8 * counts.sum():
            return packed
        repeats = np.where(sizes == 1, counts, 1).repeat(sizes)
        return np.frombuffer(packed, np.int64).repeat(repeats).tobytes()

    def _plain_numbers(self, values: dict[str, list[Any]]) -> dict[str, bytes]:
        """The columns that hold nothing but numbers."""
        packed = {}
        for name in self._numeric:
            with suppress(struct.error, OverflowError):
                packed[name] = _pack(values[name])
        return packed

    def _read_numbers(self, name: str, values: list[Any]) -> bytes:
        return _pack_with_nulls(values) or _pack(
            self._each(name, values, as_number, self._timezone, unread=math.nan)
        )

    def _read_times(self, time: TimeField, values: list[Any], packed: bytes | None) -> bytes:
        numbers = packed or _pack_with_nulls(values)
        seconds = time.read_plain(np.frombuffer(numbers)) if numbers else time.read_zoned(values)
        if seconds is not None:
            return seconds.tobytes()
        return _pack(self._each(time.name, values, time.read, self._timezone, unread=math.nan))

    def _read_texts(self, name: str, values: list[Any], texts: "_Texts") -> bytes:
        if set(map(type, values)) <= {str, int, NoneType}:  # 1 and true must not share an entry
            with suppress(Unusable):
                return texts.encode(values)
        return texts.encode(self._each(name, values, as_text))

    def _each(
        self, name: str, values: list[Any], read: Callable[..., Any], *how: Any, unread: Any = None
    ) -> list[Any]:
        """`read(value, *how)` for each value, and `unread` from a refusal to its record's end."""
        column: list[Any] = []
        unseen = iter(values)
        readings = map(read, unseen, *map(repeat, how))
        ends = self._sizes[name].cumsum() if self._sizes else np.arange(1, len(values) + 1)
        while len(column) < len(values):
            try:
                column.extend(readings)  # keeps what came before a fault, and goes on after it
            except Unusable as fault:
                place = int(ends.searchsorted(len(column), side="right"))
                named = Unusable(fault.reason, f'field "{name}": {fault.detail}')
                self._rejects.setdefault(self._records[place], named)
                column.append(unread)
                column += [unread for _ in islice(unseen, ends[place] - len(column))]
        return column


class _Texts(dict[object, int]):
    """A growing text column, and the code of each value that it has met."""

    def __init__(self) -> None:
        self._names: dict[str | None, int] = {}
        self.codes: list[bytes] = []

    def __missing__(self, value: object) -> int:
        code = self[value] = self._names.setdefault(as_text(value), len(self._names))
        return code

    def encode(self, values: list[Any]) -> bytes:
        return np.fromiter(map(self.__getitem__, values), np.int64, len(values)).tobytes()

    def labels(self) -> Labels:
        return Labels(np.frombuffer(bytearray().join(self.codes), np.int64), list(self._names))


def _pack(values: list[Any]) -> bytes:
    """Nothing but numbers, as float64. `struct` checks and converts in one pass."""
    return struct.Struct(f"{len(values)}d").pack(*values)


def _pack_with_nulls(values: list[Any]) -> bytes | None:
    """Numbers and nulls as float64, or None if there is anything else."""
    if set(map(type, values)) <= {float, int, bool, NoneType}:
        with suppress(OverflowError):
            return np.fromiter(values, np.float64, len(values)).tobytes()
    return None


def _flatten(column: list[Any], counts: list[int]) -> tuple[list[Any], Integers]:
    """The array or the single value of each record that has rows, and how many each gave."""
    flat: list[Any] = []
    sizes = []
    for value, count in zip(column, counts, strict=True):
        own = (value if type(value) is list else [value]) if count else []
        flat += own
        sizes.append(len(own))
    return flat, np.array(sizes)
