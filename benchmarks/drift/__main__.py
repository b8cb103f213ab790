"""python -m benchmarks.drift [--quick] [PART ...]. Needs River: pip install river."""

from enum import StrEnum
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from benchmarks.drift import alarms, forgetting, real
from benchmarks.paper.runs import Runs

Part = StrEnum("Part", ["forgetting", "alarms", "real"])


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="All of them, if left out.")] = None,
    quick: Annotated[bool, typer.Option(help="A tenth of the runs, and 10^7 rows.")] = False,
) -> None:
    """Measure forgetting and drift."""
    parts = parts or list(Part)
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        runs = Runs(10 if quick else 100, progress)
        if "forgetting" in parts:
            forgetting.abrupt_change(Runs(3 if quick else 30, progress))
            forgetting.steady_stream(runs, 10**7 if quick else 10**8)
        if "alarms" in parts:
            alarms.false_alarms(runs)
            alarms.delays(runs)
    if "real" in parts and real.DATA.is_dir():
        real.latency()
        real.wind()
    elif "real" in parts:
        print(f"\nSkipped the public data sets, which are not in {real.DATA}")


typer.run(main)
