"""`python -m benchmarks.speed [PARTS] [--quick]`. Exits with 1 if a part fails."""

import os
import platform
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import psutil
import typer
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from typer import Argument, Option

from benchmarks.speed import report
from benchmarks.speed.parts import (
    commands,
    freshness,
    library,
    matrix,
    ordinary,
    resources,
    routing,
    throughput,
)
from benchmarks.speed.report import Finding
from benchmarks.speed.stage import REPOSITORY, Stage

Part = Callable[[Stage], Iterator[Finding]]

PARTS: dict[str, Part] = {
    part.__name__: part
    for part in (
        library.library,
        commands.commands,
        matrix.calls,
        routing.routing,
        throughput.drain,
        freshness.freshness,
        throughput.peers,
        throughput.workers,
        throughput.keys,
        throughput.columnar,
        throughput.quantiles,
        throughput.sizing,
        throughput.shapes,
        matrix.messages,
        ordinary.ordinary,
        ordinary.handover,
        resources.light,
        resources.memory,
        resources.soak,
    )
}
_DOCS = REPOSITORY / "docs" / "speed.md"
_HELP = (
    "Measure speed and resources. With no part named, all but the soak run.\n\n\b\n"
    + "\n".join(f"{name:10} {str(part.__doc__).splitlines()[0]}" for name, part in PARTS.items())
)

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.command(help=_HELP)
def main(
    parts: Annotated[list[str] | None, Argument(show_default=False)] = None,
    quick: Annotated[bool, Option(help="One short round and smaller sizes: a rough look.")] = False,
    out: Annotated[
        Path | None, Option(help="The results file. Each part replaces its own tables there.")
    ] = None,
    paste: Annotated[
        bool, Option(help="Measure nothing: copy the results file's tables to docs/speed.md.")
    ] = False,
) -> None:
    if unknown := set(parts or ()) - PARTS.keys():
        raise typer.BadParameter(f"{unknown.pop()} is not a part; they are {', '.join(PARTS)}")
    out = out or user_cache_path("livecurve") / ("speed-quick.md" if quick else "speed.md")
    if paste:
        return _paste(out, parts)
    names = parts or [name for name in PARTS if name != "soak"]
    report.put_block(out, "machine", _machine())
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    label = TextColumn("{task.description}: {task.fields[doing]}", markup=False)
    console, failed = Console(stderr=True), []
    with (
        Progress(*columns, label, console=console, transient=True, redirect_stdout=False) as bar,
        Stage(quick, lambda doing: bar.update(task, doing=doing)) as stage,
    ):
        task = bar.add_task("", total=len(names), doing="")
        for name in names:
            bar.update(task, description=name, doing="")
            started = time.monotonic()
            text, completed = _run(PARTS[name], stage)
            failed += [] if completed else [name]
            report.put_block(out, name, text)
            bar.stop()
            print(f"## {name} ({time.monotonic() - started:.0f} s)\n\n{text}\n", flush=True)
            bar.advance(task)
            bar.start()
    print(f"The tables are in {out}." + (f" Failed: {', '.join(failed)}." if failed else ""))
    raise typer.Exit(bool(failed))


def _run(part: Part, stage: Stage) -> tuple[str, bool]:
    """The part's Markdown, and whether it ran to its end."""
    findings: list[Finding] = []
    try:
        findings.extend(part(stage))  # keeps what came before a failure
    except Exception as error:  # one part's failure must not cost the others
        failure = f"**Failed:** {type(error).__name__}: {error}"
        return report.markdown([*findings, failure]), False
    return report.markdown(findings), True


def _paste(results: Path, parts: list[str] | None) -> None:
    found = report.blocks(results)
    if not found:
        raise typer.BadParameter(f"{results} holds no results; run the benchmark first")
    for name, body in found.items():
        if not parts or name in parts:
            report.put_block(_DOCS, name, body)
            print(f"Pasted {name}" + (", which failed" if "**Failed:**" in body else ""))


def _machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    return (
        f"{os.cpu_count()} cores of {cpu.partition(': ')[2] or platform.machine()},"
        f" {psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}."
    )


if __name__ == "__main__":
    app()
