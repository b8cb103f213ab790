"""What a user may say about a file, where the file does not say it."""

from dataclasses import dataclass
from typing import Literal

from stream_app.errors import UserError

Format = Literal["csv", "jsonl", "parquet"]
Decimal = Literal["point", "comma"]


@dataclass
class ReadOptions:
    """None means: find it from the file. The encoding is UTF-8 unless it is named."""

    format: Format | None = None
    separator: str | None = None
    decimal: Decimal | None = None
    date_format: str | None = None
    encoding: str | None = None
    times: tuple[str, ...] = ()  # the fields that are known to hold timestamps

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            self.separator = "\t"
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise UserError(f'--separator {self.separator!r}: give one character, or "tab".')
