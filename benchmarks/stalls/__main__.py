"""`python -m benchmarks.stalls [CASES]`, on Linux. The status is 1 if a case fails."""

import argparse
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

from benchmarks.speed.report import Cell, Table
from benchmarks.stalls import clients, keys, records, topics
from benchmarks.stalls.cap import CAP_BYTES, capped
from benchmarks.stalls.trial import Trial
from stream_app.local_broker import LocalBroker

HEALTHZ_SECONDS = 1

CASES = {
    case.__name__.replace("_", "-"): case
    for module in (keys, records, topics, clients)
    for case in module.CASES
}


def run(name: str, broker: str, folder: Path) -> tuple[list[Cell], bool]:
    """The case's line of the table, and whether it passed."""
    with Trial(broker, folder / name) as trial:
        try:
            ending, passed = CASES[name](trial), True
        except AssertionError as error:
            traceback.print_exc()
            ending, passed = " ".join(str(error).split())[:200], False
    wait, peak = trial.worst()
    passed &= wait <= HEALTHZ_SECONDS and peak <= CAP_BYTES
    title = f"`{name}`: {CASES[name].__doc__}".removesuffix(".")
    ending = ending if passed else f"**Failed.** {ending}"
    sigterm = "" if trial.sigterm_seconds is None else f"{trial.sigterm_seconds:.1f}"
    return [title, ending, round(peak / 2**20), f"{wait:.2f}", sigterm], passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stalls")
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave logs and data")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"there is no case {unknown.pop()}; choose from {', '.join(CASES)}")

    results = []
    with ExitStack() as exits:
        folder = arguments.keep or Path(exits.enter_context(tempfile.TemporaryDirectory()))
        broker = LocalBroker(folder / "broker").start()
        exits.callback(broker.kill)
        for name in arguments.cases or CASES:
            started = time.monotonic()
            results.append(run(name, broker.address, folder))
            print(f"{time.monotonic() - started:.0f} s: {results[-1][0]}", file=sys.stderr)
    columns = ["Case", "How it ended", "Peak MiB", "Slowest `/healthz`, s", "SIGTERM, s"]
    print(Table(columns, [line for line, _ in results]))
    with capped() as cap:
        how = "in a cgroup that allows" if cap else "in no cgroup, and failed if it passed"
        print(f"\nEach worker ran {how} {CAP_BYTES >> 30} GiB. Peaks are of resident memory.")
    return not all(passed for _, passed in results)


if __name__ == "__main__":
    sys.exit(main())
