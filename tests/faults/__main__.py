"""The long form of the fault suite."""

import shutil
import tempfile
import time
from pathlib import Path

import typer
from rich.progress import Progress

from tests.faults import suite


def main(faults: int = 220, observations: int = 10_000_000, seed: int = 1, workers: int = 3):
    folder, started = Path(tempfile.mkdtemp(prefix="livecurve-faults-")), time.monotonic()
    print(f"Logs are in {folder}, and are kept if the suite fails.", flush=True)
    with suite.own_broker(folder) as broker, Progress() as progress:
        bar = progress.add_task("Faults", total=faults)

        def tell(name):
            progress.advance(bar)
            progress.print(f"{time.monotonic() - started:6.0f} s  {name}")

        report = suite.run(
            broker,
            folder,
            seed=seed,
            faults=faults,
            observations=observations,
            workers=workers,
            tell=tell,
        )
    print(
        f"{sum(report.faults.values())} faults of {len(report.faults)} kinds, {workers} workers,"
        f" {report.observations:,} observations, {report.curves:,} curves,"
        f" {report.bad_records:,} bad records, {time.monotonic() - started:.0f} s:"
        f" {len(report.violations)} violations",
        *report.violations[:20],
        sep="\n",
    )
    if report.violations:
        raise typer.Exit(1)
    shutil.rmtree(folder)


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(main)
app()
