"""The commands as a user runs them, start-up included: small inputs, and ten times the usual."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.speed.models import simulate
from benchmarks.speed.report import Cell, Finding, Table, Target
from benchmarks.speed.stage import Stage, output_of

_FIT = ("fit", "--x", "x", "--y", "y", "--by", "key", "--json")


def simulated_file(stage: Stage, rows: int, keys: int, suffix: str = "csv") -> Path:
    path = stage.folder / f"{rows}-{keys}.{suffix}"
    if not path.exists():
        frame = pl.DataFrame(simulate(rows) | {"key": np.arange(rows) % keys})
        frame = frame.with_columns(key=pl.format("T{}", "key"))
        getattr(frame, f"write_{suffix}")(path)
    return path


def commands(stage: Stage) -> Iterator[Finding]:
    """Start-up times, and `fit` and `send` at ten times the usual size."""
    small = simulated_file(stage, 1000, 1)
    _usage(stage, *_FIT, small)  # numba's cache and Python's are warm after this
    yield Target("`livecurve --help`, s", _usage(stage, "--help", repeats=5)[0], high=0.3)
    yield Target("Warm `fit` of 1,000 rows, s", _usage(stage, *_FIT, small, repeats=3)[0], high=2)

    rows = 10_000 if stage.quick else 100_000
    send = ("send", "--key", "key", "--broker", stage.broker)
    lines: list[list[Cell]] = []
    growths = []
    for name, command, suffix, keys in (
        ("`fit`, CSV, 10 keys", _FIT, "csv", (10, 10)),
        ("`fit`, JSON Lines, 10 keys", _FIT, "ndjson", (10, 10)),
        ("`fit`, Parquet, 10 keys", _FIT, "parquet", (10, 10)),
        ("`fit`, CSV, 200 and 2,000 keys", _FIT, "csv", (200, 2000)),
        ("`fit` with no `--json`, CSV, 5,000 and 50,000 keys", _FIT[:-1], "csv", (5000, 50_000)),
        ("`send`, CSV, 10 keys", send, "csv", (10, 10)),
    ):
        usual = _usage(stage, *command, simulated_file(stage, rows, keys[0], suffix))
        large = _usage(stage, *command, simulated_file(stage, 10 * rows, keys[1], suffix))
        lines.append([name, *usual, *large])
        growths.append(large / usual)
    yield Table(["", f"{rows:,} rows, s", "Peak MB", f"{10 * rows:,} rows, s", "Peak MB"], lines)
    time_growth, memory_growth = np.max(growths, axis=0)
    yield Target("Most growth in time at ten times the input", time_growth, high=10)
    yield Target("Most growth in memory at ten times the input", memory_growth, high=10)


def _usage(stage: Stage, *arguments: str | Path, repeats: int = 1) -> np.ndarray:
    """The medians of wall seconds and peak megabytes."""
    stage.say(f"livecurve {arguments[0]}")
    command = [sys.executable, "-m", "benchmarks.speed.usage", sys.executable, "-m", "stream_app"]
    runs = [output_of([*command, *map(str, arguments)]).split() for _ in range(repeats)]
    return np.median(np.array(runs, float), axis=0)
