"""What the commands say as they read: progress, and the rows left out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from stream_app.display.text import counted, key_order, printable
from stream_app.engine import Curve, Skip
from stream_app.engine.selection import MAX_HOURS_AHEAD
from stream_app.files import Table
from stream_app.wire.snapshot import SetAside, commonest

VALUES_NAMED = 4
LOOKALIKES_NAMED = 3


@contextmanager
def reading_progress(table: Table, verb: str) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number of rows done so far."""
    console = Console(stderr=True)
    columns = (TextColumn(verb), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(
        *columns,
        TextColumn("{task.fields[rows]:,} rows"),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as progress:
        task = progress.add_task(verb, total=None if table.fraction_read is None else 1, rows=0)
        yield lambda rows: progress.update(task, completed=table.fraction_read, rows=rows)


def file_remarks(table: Table) -> list[str]:
    skips = (
        f"Skipped {counted(found.count, 'row')}: {reason} ({'first at ' * (found.count > 1)}"
        f"{found.first})."
        for reason, found in table.skipped.items()
    )
    return [printable(remark) for remark in (*table.notes, *skips)]


def explain_skip(skip: Skip, count: int) -> str:
    reason = {
        "missing": f'with no value of "{skip.field}"',
        "where": f'outside the condition on "{skip.field}"',
        "weight": f'whose weight "{skip.field}" is not positive',
        "future": f'whose time "{skip.field}" is over {MAX_HOURS_AHEAD} hours ahead of the clock',
    }[skip.reason]
    return printable(f"{counted(count, 'row')} {reason}")


def explain_lookalikes(keys: Iterable[str]) -> str:
    """A remark on keys that were probably meant as one, or "" if there are none."""
    spellings: dict[str, list[str]] = defaultdict(list)
    for key in keys:
        spellings["".join(key.casefold().split())].append(key)
    groups = [sorted(spellings[plain]) for plain in spellings if len(spellings[plain]) > 1]
    if not groups:
        return ""
    groups.sort(key=lambda group: key_order(group[0]))
    named = [
        " and ".join(f'"{key}"' for key in group[:LOOKALIKES_NAMED])
        for group in groups[:LOOKALIKES_NAMED]
    ]
    more = sum(map(len, groups)) - sum(len(g[:LOOKALIKES_NAMED]) for g in groups[:LOOKALIKES_NAMED])
    listed = "; ".join(named + [f"and {more:,} more"] * bool(more))
    return printable(f"Keys that differ only by case or spaces have separate curves: {listed}.")


def explain_set_aside(curves: Iterable[Curve]) -> str:
    """The rows that these curves have set aside and their commonest values, or "" if none."""
    rows = 0
    values: list[SetAside] = []
    for count, own in (curve.set_aside() for curve in curves):
        rows += count
        values += own
    if not rows:
        return ""
    named = commonest(values, VALUES_NAMED)
    causes = [f"{value} in {value.n:,}" for value in named]
    if others := rows - sum(value.n for value in named):
        causes.append(f"{'other ' * bool(named)}values in {others:,}")
    return printable(f"{counted(rows, 'row')} as absurd or out of bounds: {', '.join(causes)}")
