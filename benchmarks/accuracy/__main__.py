"""Measure the automatic estimators against their targets. Exits with 1 if a full run misses one."""

import importlib
import math
import pkgutil
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from benchmarks import accuracy
from benchmarks.accuracy.report import TOPICS, Figure, Run


def main(
    quick: Annotated[bool, typer.Option(help="4 replications, not 30, and n up to 10^5.")] = False,
    only: Annotated[str, typer.Option(help="Run the checks whose module.name holds this.")] = "",
    gallery: Annotated[Path | None, typer.Option(help="Draw the plots into this folder.")] = None,
    seed: Annotated[int, typer.Option(help="Draw other samples.")] = 0,
) -> None:
    """Measure the automatic estimators against their targets and their peers."""
    modules = _modules()
    if gallery:
        gallery.mkdir(parents=True, exist_ok=True)
        for name, module in modules.items():
            if hasattr(module, "gallery") and only in name:
                module.gallery(gallery)
        print(f"The plots are in {gallery}")
        return

    named = {
        f"{name}.{check.__name__}": check
        for name, module in modules.items()
        for check in getattr(module, "CHECKS", ())
    }
    checks = {name: check for name, check in named.items() if only in name}
    if not checks:
        raise typer.BadParameter(f"no check's name holds {only!r}; they are {', '.join(named)}")
    figures: list[Figure] = []
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        overall, samples = (
            progress.add_task("", total=len(checks)),
            progress.add_task("samples", total=None),
        )
        for name, check in checks.items():
            progress.update(overall, description=name)
            figures += check(Run(quick, lambda: progress.advance(samples), seed))
            progress.advance(overall)

    console = Console(width=None if Console().is_terminal else 160)
    for line in sorted({figure.line for figure in figures}):
        console.print(_table(TOPICS[line], (f for f in figures if f.line == line)))
    missed = sum(not figure.met for figure in figures)
    caveat = " A quick run is too noisy to judge by." if quick and missed else ""
    console.print(f"{len(figures)} figures, {missed} missed.{caveat}")
    raise typer.Exit(int(bool(missed) and not quick))


def _modules() -> dict[str, ModuleType]:
    """This package's modules. Each may have `CHECKS`, and `gallery(directory)`."""
    names = [found.name for found in pkgutil.iter_modules(accuracy.__path__)]
    return {
        name: importlib.import_module(f"{accuracy.__name__}.{name}")
        for name in names
        if name != "__main__"
    }


def _table(title: str, figures: Iterable[Figure]) -> Table:
    table = Table(
        "Figure", "Value", "Target", "", "Note", title=title, title_justify="left", box=None
    )
    for figure in figures:
        limits = [f"≥ {figure.low:g}"] * (figure.low > -math.inf)
        limits += [f"≤ {figure.high:g}"] * (figure.high < math.inf)
        verdict = (
            Text("MISSED", "red") if not figure.met else Text("met" if limits else "", "green")
        )
        value = f"{figure.value:,.0f}" if abs(figure.value) >= 1000 else f"{figure.value:.3g}"
        table.add_row(Text(figure.name), value, ", ".join(limits), verdict, Text(figure.note))
    return table


if __name__ == "__main__":
    typer.run(main)
