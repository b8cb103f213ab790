"""What a user may say about a file, where the file does not say it."""

from dataclasses import dataclass
from enum import StrEnum


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"
    PARQUET = "parquet"


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


@dataclass(frozen=True)
class ReadOptions:
    """None means: find it from the file."""

    format: Format | None = None
    separator: str | None = None
    decimal: Decimal | None = None
    date_format: str | None = None
    encoding: str = "utf-8-sig"
    times: tuple[str, ...] = ()  # the fields that are known to hold timestamps
