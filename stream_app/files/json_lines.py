"""JSON Lines, or one JSON array. A line or an element is read as the worker reads a record."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from stream_app.errors import UserError
from stream_app.files.input_file import MAX_LINE_CHARACTERS, InputFile
from stream_app.files.json_array import element_lines
from stream_app.files.options import ReadOptions
from stream_app.files.table import Messages, Table
from stream_app.formats.columns import Columns, Fields, Integers, Labels
from stream_app.formats.limits import MAX_NESTING, Unusable
from stream_app.formats.observations import ROW_BITS, ObservationDecoder
from stream_app.formats.records import Records

SAMPLE_LINES = 1000


class JsonLinesTable(Table):
    def __init__(self, source: InputFile, wanted: Fields, options: ReadOptions) -> None:
        super().__init__(source, wanted, options)
        texts = source.texts()
        start = next(texts)
        while start.isspace() and not source.ended and len(start) <= MAX_LINE_CHARACTERS:
            start += next(texts)
        if start.lstrip().startswith("["):
            self.unit = "element"
            blocks = element_lines(chain([start.lstrip()[1:]], texts), source.name)
        else:
            blocks = source.blocks(chain([start], texts))
        self._first_block = next(blocks)
        if re.match(r"\s*\{[ \t]*\n", self._first_block):
            raise UserError(
                f"{source.name} is one JSON document, but not an array of rows; "
                "jq -c '.rows[]' takes them out of a member named rows."
            )
        self._blocks = chain([self._first_block], blocks)
        names: dict[str, None] = {}
        for line in self._first_block.split("\n", SAMPLE_LINES)[:-1]:
            with suppress(ValueError, RecursionError):
                names |= dict.fromkeys(field_paths(json.loads(line)))
        self.names = list(names)

    def require(self, field: str, reader: str) -> None:
        # Lines need not have the same members, so only a file read to its end can lack one.
        if self.source.ended and f'"{field.rpartition(".")[2]}"' not in self._first_block:
            super().require(field, reader)

    def columns(self, readings: Sequence[Fields]) -> Iterator[list[Columns]]:
        decoders = [ObservationDecoder(fields) for fields in readings]
        for lines, _, records in self._records():
            decoded = [decoder.decode(records) for decoder in decoders]
            self._count(lines, {k: v for each in decoded for k, v in each.rejects.items()})
            for each in decoded:
                self._judge_times(each.columns, lines, records)
            yield [Columns(got.size, got.numbers, got.texts, got.times) for got, _, _ in decoded]

    def messages(self, key: str | None) -> Iterator[Messages]:
        decoder = ObservationDecoder(Fields(texts=() if key is None else (key,)))
        for lines, values, records in self._records():
            columns, rejects, _ = decoder.decode(records)
            self._count(lines, rejects)
            assert columns.positions is not None
            record_of = columns.positions >> ROW_BITS
            keys = columns.texts[key] if key else Labels(np.zeros_like(record_of), [None])
            kept, first_rows, rows = np.unique(record_of, return_index=True, return_counts=True)
            if (mixed := keys.codes != np.repeat(keys.codes[first_rows], rows)).any():
                raise self.fault(
                    int(lines[record_of[mixed][0]]),
                    f'a batch with several values of "{key}" has no one record key. '
                    f'Leave out --key, and give the model key = "{key}".',
                )
            yield Messages(keys.take(first_rows), [values[record] for record in kept.tolist()])

    def _judge_times(self, columns: Columns, lines: Integers, records: Records) -> None:
        assert columns.positions is not None
        for time, seconds in columns.times.items():
            if time.doubt(seconds) and not _is_written_out(time.name, records):
                self.require_plain_times(time, seconds, lines[columns.positions >> ROW_BITS])
            elif np.isfinite(seconds).any():
                self.plain_times.add(time)

    def _records(self) -> Iterator[tuple[Integers, list[bytes], Records]]:
        """Each block's lines that are not blank: their numbers, their bytes, and as records."""
        first = 1
        for text in self._blocks:
            stripped = list(map(bytes.strip, text.encode().split(b"\n")[:-1]))
            sizes = np.fromiter(map(len, stripped), np.int64, len(stripped))
            if values := list(filter(None, stripped)):
                yield (
                    first + sizes.nonzero()[0],
                    values,
                    Records.end_to_end(values, sizes[sizes > 0]),
                )
            first += len(stripped)

    def _count(self, lines: Integers, rejects: dict[int, Unusable]) -> None:
        for record, fault in sorted(rejects.items()):
            self.skip(fault.reason.replace("_", " "), int(lines[record]), fault.detail)


def _is_written_out(field: str, records: Records) -> bool:
    """Whether the field holds dates as text, which leave no doubt even if they are of 1971."""
    texts = ObservationDecoder(Fields(texts=(field,))).decode(records).columns.texts[field].names
    return any(re.search(r"\d[-/: ]", text or "") for text in texts)


def field_paths(value: object, prefix: str = "") -> Iterator[str]:
    """The names of an object's fields, with "a.b" for one that is nested."""
    if isinstance(value, dict) and prefix.count(".") < MAX_NESTING:
        for name, member in value.items():
            yield from field_paths(member, f"{prefix}{name}.")
    elif prefix:
        yield prefix[:-1]
