"""What `fit` and `send` show on standard error: progress, and the rows left out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from stream_app.display.text import counted, printable
from stream_app.engine import Skip
from stream_app.files import Table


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
    }[skip.reason]
    return printable(f"{counted(count, 'row')} {reason}")
