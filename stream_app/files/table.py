"""What every format provides, and the account of what was left out."""

import difflib
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_app.errors import UserError
from stream_app.files.input_file import InputFile
from stream_app.files.options import ReadOptions
from stream_app.formats.columns import Columns, Fields, Floats, Integers, Labels
from stream_app.formats.times import TimeField

MAX_NAMES_SHOWN = 30


class Messages(NamedTuple):
    """One JSON object for each row, with its record key."""

    keys: Labels
    values: list[bytes]


@dataclass
class Skips:
    count: int
    first: str  # the place and the detail of the first such row


class Table(ABC):
    """A file that is read once, by `columns` or by `messages`."""

    unit = "line"
    names: list[str]

    def __init__(self, source: InputFile, wanted: Fields, options: ReadOptions) -> None:
        self.source = source
        self.options = options
        self.wanted = wanted
        self.skipped: dict[str, Skips] = {}
        self.notes: list[str] = []
        self.plain_times: set[TimeField] = set()  # those that need no more judging

    @abstractmethod
    def columns(self, readings: Sequence[Fields]) -> Iterator[list[Columns]]:
        """Each run of rows, once for each reading. A row with an unreadable value is skipped."""

    @abstractmethod
    def messages(self, key: str | None) -> Iterator[Messages]:
        """Each run of rows as observations, keyed by the column `key`."""

    @property
    def fraction_read(self) -> float | None:
        return self.source.fraction_read

    def require(self, field: str, reader: str) -> None:
        """Stop unless the file has this field. `reader` says who wants it."""
        if field not in self.names:
            found = f"{self.source.name} has {list_fields(self.names, field)}"
            raise UserError(f'{reader} reads field "{field}", but {found}')

    def require_plain_times(self, time: TimeField, seconds: Floats, places: Integers) -> None:
        """Stop if the first numbers in a column of times look like anything but seconds."""
        known = np.isfinite(seconds) & ~np.isin(seconds, time.missing)
        if time in self.plain_times or self.options.date_format == "seconds" or not known.any():
            return
        if doubt := time.doubt(seconds[known]):
            raise self.fault(int(places[known.argmax()]), doubt)
        self.plain_times.add(time)

    def skip(self, reason: str, place: int, detail: str = "", count: int = 1) -> None:
        first = f"{self.unit} {place}" + (f": {detail}" if detail else "")
        self.skipped.setdefault(reason, Skips(0, first)).count += count

    def fault(self, place: int, message: str) -> UserError:
        return UserError(f"{self.source.name}, {self.unit} {place}: {message}")


def list_fields(names: Sequence[str], absent: str) -> str:
    """The end of a sentence that lists the fields, and suggests one in place of `absent`."""
    shown = ", ".join(f'"{name[:60]}"' for name in names[:MAX_NAMES_SHOWN]) or "none"
    if len(names) > MAX_NAMES_SHOWN:
        shown += f" and {len(names) - MAX_NAMES_SHOWN} more"
    by_plain_name = {plain_name(name): name for name in names}
    close = difflib.get_close_matches(plain_name(absent), by_plain_name, n=1)
    return f'{shown}. Did you mean "{by_plain_name[close[0]]}"?' if close else f"{shown}."


def plain_name(name: str) -> str:
    """A column's name, without the case, spaces and accents' encoding that re-saving changes."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def respell(names: Sequence[str], wanted: Iterable[str]) -> list[str]:
    """Give a column the wanted spelling, where it is the only one that could be meant."""
    wanted = list(dict.fromkeys(wanted))
    respelt = list(names)
    for field in wanted:
        alike = [
            place for place, name in enumerate(respelt) if plain_name(name) == plain_name(field)
        ]
        if len(alike) == 1 and respelt[alike[0]] not in wanted:
            respelt[alike[0]] = field
    return respelt
