"""Every estimator and mode through every interface, small and large."""

import io
import statistics
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import tomli_w

from benchmarks.speed.contenders import Livecurve
from benchmarks.speed.drain import Arena
from benchmarks.speed.load import answer_milliseconds, questions
from benchmarks.speed.models import MODELS, Model, simulate
from benchmarks.speed.parts.commands import simulated_file
from benchmarks.speed.report import Cell, Finding, Table
from benchmarks.speed.stage import Failed, Stage, on_contender_core
from benchmarks.speed.timing import cpu_seconds
from benchmarks.speed.traffic import Traffic
from estimators import Estimator, from_bytes
from stream_app.commands import app

_SMALL, _LARGE = 200, 100_000
_SINGLES = 2000
_KEYS, _INTERVAL = 32, 0.5

_time = partial(cpu_seconds, at_least=0.01)


def calls(stage: Stage) -> Iterator[Finding]:
    """Every estimator through the library and `fit`, in CPU time."""
    columns = [
        "Single `update`, ns",
        f"Batches of {_SMALL}, ns a row",
        f"One batch of {_LARGE:,}, ns a row",
        f"Snapshot at n = {_SMALL}, µs",
        f"Snapshot at n = {_LARGE:,}, µs",
        "Load and save, µs",
        "State, kB",
        "`fit` of 1,000 rows, ms",
        f"`fit` of {_LARGE:,} rows, ms",
    ]
    yield from _for_every_model(stage, columns, _call_cells)


def messages(stage: Stage) -> Iterator[Finding]:
    """Every estimator through a worker: single and columnar messages, and HTTP."""
    columns = [
        "One observation a message, CPU ns each",
        "1,000 a message, CPU ns each",
        "GET a snapshot, ms",
        "GET 3 points, ms",
    ]
    yield from _for_every_model(stage, columns, _message_cells)


def _for_every_model(
    stage: Stage, columns: list[str], cells: Callable[[Stage, Model], list[Cell]]
) -> Iterator[Finding]:
    lines, failures = [], []
    for name, model in MODELS.items():
        stage.say(name)
        try:
            lines.append([name, *cells(stage, model)])
        except (Failed, ValueError, OSError) as failure:
            failures.append(f"{name}: {failure}")
    yield Table(["Model", *columns], lines)
    if failures:
        raise Failed("; ".join(failures))


def _call_cells(stage: Stage, model: Model) -> list[Cell]:
    rows = simulate(_LARGE)
    arrays = model.arrays(rows)
    young, old = model.fit(simulate(_SMALL)), model.fit(rows)
    singles = list(zip(*(array[:_SINGLES].tolist() for array in arrays), strict=True))
    batches = [[array[at : at + _SMALL] for array in arrays] for at in range(0, 10_000, _SMALL)]
    state = old.to_bytes()

    def feed(updates: list) -> int:
        estimator = from_bytes(state)
        for arguments in updates:
            estimator.update(*arguments)
        return len(estimator.to_bytes())  # which also applies any buffered rows

    config = stage.folder / "fit.toml"
    config.write_text(tomli_w.dumps({"model": [model.table | {"key": []}]}))
    files = [simulated_file(stage, size, 1) for size in (1000, _LARGE)]
    with on_contender_core():
        return [
            1e9 * _time(partial(feed, singles)) / _SINGLES,
            1e9 * _time(partial(feed, batches)) / (len(batches) * _SMALL),
            1e9 * _time(partial(model.fit, rows)) / _LARGE,
            *(1e6 * snapshot_seconds(estimator) for estimator in (young, old)),
            1e6 * _time(partial(feed, [])),
            len(state) / 1000,
            *(1e3 * _time(partial(_fit, file, config)) for file in files),
        ]


def snapshot_seconds(estimator: Estimator) -> float:
    """Of a state just loaded, as in a worker, so that nothing is remembered from the last."""
    load = partial(from_bytes, estimator.to_bytes())
    return _time(lambda: load().snapshot()) - _time(load)


def _fit(file: Path, config: Path) -> None:
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        app(["fit", str(file), "--config", str(config), "--json"], standalone_mode=False)


def _message_cells(stage: Stage, model: Model) -> list[Cell]:
    fields = ("x", "y", "z") if "z" in model.fields else ("x", "y")
    worker, rows, cells = Livecurve(model), simulate(10_000), []
    update_seconds = _time(partial(model.fit, rows)) / 10_000
    work_seconds = 0.2 if stage.quick else 0.7
    with Arena(stage, worker, _KEYS, _INTERVAL) as arena:
        arena.join()
        arena.drain(Traffic(_KEYS, fields=fields), 0)
        # Each with a rough cost of its decoding, to size the backlog.
        for size, decoding_seconds in ((1, 1e-6), (1000, 1e-7)):
            backlog = work_seconds / (decoding_seconds + update_seconds)
            done = arena.drain(Traffic(_KEYS, rows=size, fields=fields), backlog)
            cells.append(1e9 * done.cpu_seconds / done.observations)
        worker.check(arena.topics)
        asked = [questions(worker, key) for key in range(5)]
        for name in list(asked[0])[1:]:
            cells.append(statistics.median(answer_milliseconds(worker, one[name]) for one in asked))
    return list(cells)
