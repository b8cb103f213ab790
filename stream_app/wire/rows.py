"""One model's usable rows, held in *runs*: rows that follow each other with one key and one time.

A columnar message makes long runs, so each of its rows takes little more room than its numbers.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from estimators.numerics.compiling import compiled
from stream_app.formats.columns import Floats, Integers, Labels

# The key's place in `keys`, the number of rows, and the position of the first of them.
RUN = np.dtype([("code", "<u4"), ("length", "<u4"), ("position", "<i8"), ("time", "<f8")])
Runs = NDArray[np.void]

_LONGEST_RUN = 512  # so that any run fits in a parcel


class Rows(NamedTuple):
    keys: list[str]
    runs: Runs
    values: Floats  # for each row: the estimator's arguments, then any weight

    @classmethod
    def of(
        cls, keys: list[str], codes: Integers, positions: Integers, times: Floats, values: Floats
    ) -> Self:
        """Row i belongs to `keys[codes[i]]`. Positions rise."""
        runs = np.empty(len(codes), RUN)
        return cls(keys, runs[: _find_runs(codes, positions, times, runs)], values)

    @property
    def last_position(self) -> int:
        _, length, position, _ = self.runs[-1].item()
        return int(position + length - 1)

    def after(self, position: int) -> "Rows":
        """The rows that lie past a position."""
        if self.runs["position"][0] > position:
            return self
        runs = self.runs.copy()
        passed = (position + 1 - runs["position"]).clip(0, runs["length"])
        runs["position"] += passed
        runs["length"] = runs["length"] - passed
        return Rows(self.keys, runs[runs["length"] > 0], self.values[passed.sum() :])

    def without(self, key: str) -> "Rows":
        if key not in self.keys:
            return self
        kept = np.array([name != key for name in self.keys])[self.runs["code"]]
        return Rows(self.keys, self.runs[kept], self.values[kept.repeat(self.runs["length"])])

    def halves(self) -> Iterator["Rows"]:
        """The first half of the runs and the second, each with only the keys that it uses."""
        middle = len(self.runs) // 2
        row = self.runs["length"][:middle].sum()
        for runs, values in zip(
            np.split(self.runs.copy(), [middle]), np.split(self.values, [row]), strict=True
        ):
            used, runs["code"] = np.unique(runs["code"], return_inverse=True)
            if len(runs):
                yield Rows([self.keys[code] for code in used.tolist()], runs, values)

    def split(self, groups: Sequence[int], count: int) -> Iterator[tuple[int, "Rows"]]:
        """Each group that has rows, with them in their order. `groups` has one for each key."""
        keys: list[list[str]] = [[] for _ in range(count)]
        codes = []
        for key, group in zip(self.keys, groups, strict=True):
            codes.append(len(keys[group]))
            keys[group].append(key)
        parts = [(self, np.array(groups, np.int64), np.array(codes, np.int64))]
        for group, runs, values in _each_group(*_sort(parts, count)):
            yield group, Rows(keys[group], runs, values)

    def merged(self) -> "Rows":
        """One run for each key, at its latest time. That is all that most models need."""
        codes = np.arange(len(self.keys))
        runs, values, edges = _sort([(self, codes, codes)], len(codes))
        run_counts, lengths = np.diff(edges, axis=0).T
        firsts = edges[:-1, 0][run_counts > 0]
        merged = runs[firsts]
        merged["length"] = lengths[run_counts > 0]
        merged["time"] = np.fmax.reduceat(runs["time"], firsts)
        return Rows(self.keys, merged, values)


def by_key(parts: Sequence[Rows]) -> Iterator[tuple[str, Floats]]:
    """Each key that has rows, with them in their order, and with the time as a last column."""
    codes, keys = Labels.of([key for part in parts for key in part.keys])
    edges = pairwise(np.cumsum([0, *(len(part.keys) for part in parts)]).tolist())
    groups = [codes[start:stop] for start, stop in edges]
    ordered = _sort([*zip(parts, groups, groups, strict=True)], len(keys))
    for code, runs, values in _each_group(*ordered):
        table = np.empty((len(values), values.shape[1] + 1), order="F")
        _fill_columns(runs, values, table.T)
        yield keys[code] or "", table


def _sort(
    parts: list[tuple[Rows, Integers, Integers]], count: int
) -> tuple[Runs, Floats, Integers]:
    """A counting sort. Each part comes with a group and a new code for each of its keys.

    Returns the runs, the values, and the run and the row at which each group starts.
    """
    [width] = {rows.values.shape[1] for rows, _, _ in parts}
    edges = np.zeros((count + 1, 2), np.int64)
    for rows, groups, _ in parts:
        _tally(rows.runs, groups, edges[1:])
    places = edges.cumsum(axis=0, out=edges).copy()
    runs, values = np.empty(edges[-1, 0], RUN), np.empty((edges[-1, 1], width))
    for rows, groups, codes in parts:
        _scatter(rows.runs, rows.values, groups, codes, places, runs, values)
    return runs, values, edges


def _each_group(runs: Runs, values: Floats, edges: Integers) -> Iterator[tuple[int, Runs, Floats]]:
    for group, ((first_run, first_row), (end_run, end_row)) in enumerate(pairwise(edges.tolist())):
        if first_run < end_run:
            yield group, runs[first_run:end_run], values[first_row:end_row]


@compiled
def _find_runs(codes: Integers, positions: Integers, times: Floats, runs: Runs) -> int:
    count, start = 0, 0
    stamps = times.view(np.int64)  # so that one missing time equals another
    while start < len(codes):
        stop, limit = start + 1, min(start + _LONGEST_RUN, len(codes))
        while (
            stop < limit
            and positions[stop] - positions[start] == stop - start
            and codes[stop] == codes[start]
            and stamps[stop] == stamps[start]
        ):
            stop += 1
        run = runs[count]
        run["code"], run["length"] = codes[start], stop - start
        run["position"], run["time"] = positions[start], times[start]
        count, start = count + 1, stop
    return count


@compiled
def _tally(runs: Runs, groups: Integers, sizes: Integers) -> None:
    for run in runs:
        sizes[groups[run["code"]], 0] += 1
        sizes[groups[run["code"]], 1] += run["length"]


@compiled
def _scatter(
    runs: Runs,
    values: Floats,
    groups: Integers,
    codes: Integers,
    places: Integers,
    sorted_runs: Runs,
    sorted_values: Floats,
) -> None:
    # Unsigned indices spare the check for negative ones, so that the copy vectorises.
    width, start = np.uint64(values.shape[1]), np.uint64(0)
    source, target = values.reshape(-1), sorted_values.reshape(-1)
    for run in runs:
        group = groups[run["code"]]
        sorted_runs[places[group, 0]] = run
        sorted_runs[places[group, 0]]["code"] = codes[run["code"]]
        at, size = np.uint64(places[group, 1]) * width, run["length"] * width
        for step in range(size):
            target[at + step] = source[start + step]
        start += size
        places[group, 0] += 1
        places[group, 1] += run["length"]


@compiled
def _fill_columns(runs: Runs, values: Floats, columns: Floats) -> None:
    for column in range(values.shape[1]):
        for row in range(len(values)):
            columns[column, row] = values[row, column]
    times, start = columns[-1], np.uint64(0)
    for run in runs:
        for step in range(run["length"]):
            times[start + step] = run["time"]
        start += run["length"]
