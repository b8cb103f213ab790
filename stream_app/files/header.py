"""Find the separator and the header row of delimited text, from its first lines."""

import csv
import re
import statistics
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from stream_app.files.table import plain_name

SEPARATORS = ",;\t|"
SAMPLE_LINES = 200
MAX_LINES_ABOVE = 100
# What a row or a cell holds when it holds nothing: spreadsheets pad with separators.
PADDING = SEPARATORS + ' "'

_NUMBER = re.compile(r"[-+\d\s.,;:/|]*\d([eE][-+]?\d+)?")


class Header(NamedTuple):
    separator: str
    names: list[str]  # "" for a column that has none
    first_line: int
    last_line: int
    width: int  # the most cells that a sound row has


def find_header(lines: list[str], separator: str | None, wanted: Collection[str]) -> Header | None:
    """The row that looks most like a header, under the separator that makes it look so."""
    if declared := re.fullmatch(r"sep=(.)\s*", lines[0], re.IGNORECASE):
        separator, lines = separator or declared[1], ["\n", *lines[1:]]
    plain = set(map(plain_name, wanted))
    candidates = (
        candidate
        for each in separator or SEPARATORS
        for candidate in _candidates(lines[:SAMPLE_LINES], each, plain)
    )
    return max(candidates, key=lambda candidate: candidate[0], default=(None, None))[1]


def _candidates(
    lines: list[str], separator: str, wanted: set[str]
) -> Iterator[tuple[tuple[int, ...], Header]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, first_line = [], 1
    with suppress(csv.Error):
        for row in reader:
            cells = [cell.strip() if cell.strip(PADDING) else "" for cell in row]
            if any(cells):
                rows.append((cells, first_line, reader.line_num))
            first_line = reader.line_num + 1
    if not rows:
        return
    later_rows = [cells for cells, _, _ in rows[len(rows) // 2 :]]
    usual_width = statistics.mode(map(len, later_rows))
    usual_use = statistics.mode(map(cells_used, later_rows))
    for cells, first_line, last_line in rows[:MAX_LINES_ABOVE]:
        words = {cell for cell in cells if cell and not _NUMBER.fullmatch(cell)}
        named = len(wanted & set(map(plain_name, cells)))
        above_a_gap = not "".join(lines[last_line : last_line + 1]).strip(PADDING + "\n")
        score = (named, cells_used(cells) >= usual_use, len(words), not above_a_gap)
        if named or words:
            width = max(len(cells), usual_width)
            yield score, Header(separator, cells, first_line, last_line, width)


def cells_used(cells: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(cells) if cell), default=0)


def looks_like_data(names: list[str]) -> bool:
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    return 2 * len(numbers) >= len([name for name in names if name])
