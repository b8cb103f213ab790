"""The one reader of `fit` and `send`: CSV, TSV, JSON and Parquet, a few megabytes at a time.

A value is read as its author meant it, or its row is skipped and counted, or the reader stops
with a message. It never guesses between two readings.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stream_app.errors import UserError
from stream_app.files.input_file import InputFile
from stream_app.files.options import Format, ReadOptions
from stream_app.files.table import Table
from stream_app.formats.columns import Fields

__all__ = ["ReadOptions", "Table", "open_table"]


@contextmanager
def open_table(path: Path, wanted: Fields, options: ReadOptions | None = None) -> Iterator[Table]:
    """Open a file, or standard input for "-". Columns take the spelling that `wanted` gives."""
    options = options or ReadOptions()
    with InputFile(path, options.encoding or "utf-8-sig") as source:
        match options.format or _format_of(source):
            case "parquet":
                from stream_app.files.parquet import ParquetTable

                yield ParquetTable(source, wanted, options)
            case "jsonl":
                from stream_app.files.json_lines import JsonLinesTable

                yield JsonLinesTable(source, wanted, options)
            case "csv":
                from stream_app.files.delimited import DelimitedTable

                yield DelimitedTable(source, wanted, options)


def _format_of(source: InputFile) -> Format:
    if source.head.startswith(b"PAR1"):
        return "parquet"
    if source.head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{source.name} is a workbook or a zip archive; save it as CSV.")
    starts_as_json = source.head.lstrip(b"\xef\xbb\xbf[ \t\r\n").startswith(b"{")
    named_json = {".json", ".jsonl", ".ndjson"} & {s.lower() for s in source.path.suffixes[-2:]}
    return "jsonl" if starts_as_json or named_json else "csv"
