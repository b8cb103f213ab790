"""What a user may say about a file, where the file does not say it."""

from dataclasses import dataclass
from typing import Literal

from stream_app.dates import SPREADSHEET, check_pattern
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

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            self.separator = "\t"
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise UserError(f'--separator {self.separator!r}: give one character, or "tab".')
        if self.date_format and self.date_format not in (SPREADSHEET, "seconds"):
            try:
                check_pattern(self.date_format)
            except ValueError as error:
                raise UserError(f'--date-format "{self.date_format}" {error}.') from None
