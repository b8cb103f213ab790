"""The long form of the fault suite."""

import shutil
import tempfile
import time
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tests.faults import hot_key, release, suite, upgrade
from tests.faults.brokers import own_cluster
from tests.faults.faults import ANYWHERE, IN_A_CLUSTER, shuffled
from tests.faults.worker import UNFINISHED

FAULTS = 220
# Each of these has a deployment of its own, and runs once.
SCENES = {
    **{f"upgrade:{way}": partial(upgrade.run, way=way) for way in upgrade.WAYS},
    "hot_key": hot_key.run,
}


def main(
    only: Annotated[str, typer.Option(help="Names or patterns, with commas between.")] = "",
    skip: Annotated[str, typer.Option(help="Likewise, to leave out.")] = "",
    faults: Annotated[
        int | None,
        typer.Option(min=0, help=f"How many to draw: {FAULTS}, or with --only one of each."),
    ] = None,
    brokers: Annotated[int, typer.Option(help="One, or three and more with a quota on.")] = 1,
    workers: Annotated[int, typer.Option(min=1, max=6)] = 3,
    rate: Annotated[int, typer.Option(min=1000, help="Observations a second.")] = 10_000,
    observations: Annotated[int, typer.Option(help="Go on to at least so many.")] = 0,
    seed: int = 1,
    listing: Annotated[bool, typer.Option("--list", help="Name what would run.")] = False,
):
    known = [*ANYWHERE, *(IN_A_CLUSTER if brokers > 1 else ()), *SCENES]
    wanted = _matching(known, only or "*") - _matching(known, skip)
    chosen = [name for name in known if name in wanted]
    if listing:
        print(*chosen, sep="\n")
        return
    kinds, scenes = [n for n in chosen if n not in SCENES], [n for n in chosen if n in SCENES]
    count = (len(kinds) if only else FAULTS) if faults is None else faults
    folder, started = Path(tempfile.mkdtemp(prefix="livecurve-faults-")), time.monotonic()
    print(f"Logs are in {folder}, and are kept if the suite fails.", flush=True)

    def tell(text):
        print(f"{time.monotonic() - started:6.0f} s  {text}", flush=True)

    if any(name.startswith("upgrade") for name in scenes):
        tell(f"Compiling release {release.COMMIT}, unless it is in the cache")
        release.environment()
    violations = 0
    with own_cluster(folder, brokers) as cluster:
        if kinds and count:
            drawn = shuffled(kinds, count, seed)
            given = {"observations": observations, "rate": rate, "workers": workers, "tell": tell}
            report = suite.run(cluster, folder / "faults", drawn, seed=seed, **given)
            if not only and count >= len(kinds):
                unmet = (kind for kind in UNFINISHED if not report.seen[kind])
                report.violations += [f"no recovery met {kind}" for kind in unmet]
            violations += len(report.violations)
            tell(_describe(f"{count} faults of {len(set(drawn))} kinds", report))
        for name in scenes:
            report = SCENES[name](cluster, folder / name.replace(":", "-"), seed=seed)
            violations += len(report.violations)
            tell(_describe(name, report))
    tell(f"{violations} violations in all")
    if violations:
        raise typer.Exit(1)
    shutil.rmtree(folder)


def _matching(names, patterns):
    chosen = set()
    for pattern in filter(None, map(str.strip, patterns.split(","))):
        if not (found := {name for name in names if fnmatch(name, pattern)}):
            raise typer.BadParameter(f'no fault is "{pattern}". See --list; some need --brokers 3.')
        chosen |= found
    return chosen


def _describe(title, report):
    totals = (
        f"{title}: {report.observations:,} observations, {report.curves:,} curves,"
        f" {report.bad_records:,} bad records, {len(report.violations)} violations"
    )
    seen = ", ".join(f"{kind} {count:,}" for kind, count in sorted(report.seen.items()))
    return "\n          ".join([totals, f"Seen: {seen}", *report.violations[:20]])


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(main)
app()
