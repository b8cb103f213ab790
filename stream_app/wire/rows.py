"""One model's usable rows, held in *runs*: rows of one record that share a key and a time.

A columnar message makes long runs, so each of its rows takes little more room than its numbers.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from estimators.numerics.compiling import compiled
from stream_app.formats.columns import Floats, Integers, Labels

# Where the first row stood in its source partition, the key's place in `keys`, and the rows.
RUN = np.dtype(
    [("position", "i8"), ("time", "f8"), ("partition", "i8"), ("code", "u4"), ("length", "u4")]
)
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

    def stretches(self) -> list[list[int]]:
        """For each stretch of runs from one partition: it, and its first and last positions."""
        found: list[list[int]] = _stretches(self.runs).tolist()
        return found

    def after(self, positions: Integers) -> "Rows":
        """The rows that lie past a position, of which each run has its own."""
        runs = self.runs.copy()
        lengths = runs["length"].astype(np.int64)
        passed = (positions + 1 - runs["position"]).clip(0, lengths)
        runs["position"] += passed
        runs["length"] = lengths - passed
        kept = np.arange(len(self.values)) >= (lengths.cumsum() - runs["length"]).repeat(lengths)
        return Rows(self.keys, runs[runs["length"] > 0], self.values[kept])

    def only(self, wanted: NDArray[np.bool_]) -> "Rows":
        """The rows of the keys that `wanted` marks."""
        kept = wanted[self.runs["code"]]
        runs = self.runs[kept]
        runs["code"] = (wanted.cumsum() - 1)[runs["code"]]
        keys = [key for key, keep in zip(self.keys, wanted.tolist(), strict=True) if keep]
        return Rows(keys, runs, self.values[kept.repeat(self.runs["length"])])

    def without(self, key: str) -> "Rows":
        if key not in self.keys:
            return self
        return self.only(np.array([name != key for name in self.keys]))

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
        return Rows(self.keys, _one_run_each(runs, edges), values)


class KeyRows(NamedTuple):
    """One key's rows, in their order."""

    key: str
    runs: Runs
    values: Floats
    latest: float  # of their times; NaN if none has one

    def with_times(self) -> Floats:
        """The values, with each row's time as a last column."""
        return np.column_stack([self.values, self.runs["time"].repeat(self.runs["length"])])


class SortedRows:
    """Rows from several parts, with each key's together."""

    def __init__(self, parts: Sequence[Rows]) -> None:
        codes, keys = Labels.of([key for part in parts for key in part.keys])
        spans = pairwise(np.cumsum([0, *(len(part.keys) for part in parts)]).tolist())
        groups = [codes[start:stop] for start, stop in spans]
        runs, values, self._edges = _sort([*zip(parts, groups, groups, strict=True)], len(keys))
        self.rows = Rows([key or "" for key in keys], runs, values)

    def __iter__(self) -> Iterator[KeyRows]:
        """Each key that has rows."""
        keys, runs, values = self.rows
        times = _one_run_each(runs, self._edges)["time"].tolist()
        groups = _each_group(runs, values, self._edges)
        for (code, own_runs, own_values), latest in zip(groups, times, strict=True):
            yield KeyRows(keys[code], own_runs, own_values, latest)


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
def _one_run_each(runs: Runs, edges: Integers) -> Runs:
    """Each group's runs as one, at their latest time and at no place in the source."""
    merged, count = np.zeros(len(edges) - 1, RUN), 0
    for group in range(len(edges) - 1):
        first, end = edges[group, 0], edges[group + 1, 0]
        if first == end:
            continue
        latest = np.nan
        for place in range(first, end):
            latest = np.fmax(latest, runs[place]["time"])
        run = merged[count]
        run["code"], run["time"] = runs[first]["code"], latest
        run["length"] = edges[group + 1, 1] - edges[group, 1]
        count += 1
    return merged[:count]


@compiled
def _stretches(runs: Runs) -> Integers:
    found, count = np.empty((len(runs), 3), np.int64), 0
    for run in runs:
        if not count or found[count - 1, 0] != run["partition"]:
            found[count, 0], found[count, 1] = run["partition"], run["position"]
            count += 1
        found[count - 1, 2] = run["position"] + run["length"] - 1
    return found[:count]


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
        run["position"], run["time"], run["partition"] = positions[start], times[start], 0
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
