"""What drift is judged from: the latest rows in order, and a sample of all the earlier ones.

The test compares rows with rows. It does not use the estimate, so no smoothing bias can pass for
drift, and it is the same for every method.
"""

import struct
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from estimators.arrays import Floats
from estimators.dispatch import method_class
from estimators.drift.scan import largest_difference
from estimators.intake import all_finite
from estimators.method import MAX_WEIGHT, Observations
from estimators.numerics.compiling import compiled
from estimators.settings import EstimatorSettings
from estimators.snapshot import Drift
from estimators.state import MAX_STATE_BYTES, Reader, require

FEWEST_ROWS = 128
SHORTEST_MEMORY = 4
"""Under `half_life` the sample of earlier rows forgets too, but spans this many windows or more."""

_COUNTS = struct.Struct("<qd")


@compiled
def _keep(store: Floats, count: int, table: Floats, memory: Floats, window: int) -> int:
    """Put rows in the ring that is the first half of `store`. Return the new count.

    A row that leaves the ring may enter the reservoir that is the second half. A hash of the count
    stands in for chance, so a replay keeps the same rows. `memory` holds how many rows the
    reservoir stands for.
    """
    for row in range(len(table)):
        if table[row, -1] <= 0:
            continue
        slot, earlier = count % window, count - window
        place = earlier
        memory[0] = max(memory[0] + (earlier >= 0), min(earlier + 1, SHORTEST_MEMORY * window))
        if earlier >= window:
            mixed = np.uint64(count) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
            place = int(float(mixed >> np.uint64(11)) / 2.0**53 * memory[0])
        for column in range(len(store)):
            if 0 <= place < window:
                store[column, window + place] = store[column, slot]
            store[column, slot] = table[row, column]
        count += 1
    return count


@lru_cache(maxsize=256)
def _without_memory(settings: EstimatorSettings) -> EstimatorSettings:
    return replace(settings, half_life=None, timed=False, beta=None, drift=0)


class Monitor:
    """The rows kept for one estimator, a column for each."""

    def __init__(self, settings: EstimatorSettings) -> None:
        columns = settings.table_width
        given = sum(array.nbytes for array in (settings.at, settings.truth) if array is not None)
        # By default cells take up to 1 MB, or half the limit if they hold covariates.
        cells = settings.budget or (MAX_STATE_BYTES // 2 if settings.covariates else 1_000_000)
        room = (MAX_STATE_BYTES - given - cells - 4096) // (16 * columns)
        if settings.drift > room:
            raise ValueError(
                f"drift is a window of {settings.drift:,} observations, but a state of "
                f"{MAX_STATE_BYTES / 1e6:g} MB has room for {max(room, 0):,}; lower it or budget"
            )
        self._settings = settings
        self._store = np.zeros((columns, 2 * settings.drift))
        self._count = 0
        self._memory = np.zeros(1)

    def add(self, rows: Observations) -> None:
        table = np.ascontiguousarray(rows.table())
        self._count = _keep(self._store, self._count, table, self._memory, self._settings.drift)

    def fade(self, factor: float) -> None:
        """Shorten the history that the reservoir stands for, so that new rows enter it sooner."""
        self._memory[0] *= factor

    def merge(self, other: "Monitor") -> None:
        """Shards have no common order, so keep the rows of the longer one."""
        if other._count > self._count:
            self._store, self._count = other._store.copy(), other._count
            self._memory = other._memory.copy()

    def keep_only(self, wanted: Callable[[Observations], np.ndarray]) -> None:
        """Forget the rows that `wanted` does not mark. If there are any, the count starts again."""
        rows = self._rows()
        if not (kept := wanted(rows)).all():
            self._count, self._memory[0] = 0, 0.0
            self._store[:] = 0.0
            self.add(rows.part(kept))

    def _rows(self) -> Observations:
        """The sample of earlier rows, then the latest rows in order."""
        window, count = self._settings.drift, self._count
        oldest = count % window if count >= window else 0
        runs = (window, min(count, 2 * window)), (oldest, min(count, window)), (0, oldest)
        table = np.concatenate([self._store[:, start:stop] for start, stop in runs], axis=1)
        return Observations.from_table(table.T, self._settings.inputs)

    def _difference(self, rows: Observations, refine: bool) -> Drift | None:
        if self._count < FEWEST_ROWS:
            return None
        kept = self._settings.drift / max(self._memory[0], self._settings.drift)
        return largest_difference(self._settings, rows, kept, refine)

    def alarm(self) -> bool:
        found = self._difference(self._rows(), refine=False)
        return bool(found and found.alarm)

    def drift(self, points: Floats) -> Drift:
        """Test the latest rows against the earlier ones, and fit a curve to the latest."""
        settings, window, count = self._settings, self._settings.drift, self._count
        rows = self._rows()
        steady = Drift(0.0, False, None, None, 0, None, np.empty(0), min(count, window))
        drift = self._difference(rows, refine=True) or steady
        plain = _without_memory(settings)
        recent = method_class(plain)(plain)
        if count:
            recent.add(rows.part(slice(-drift.n, None)))
        nowhere = np.empty((0, *settings.value_shape))
        drift.recent = recent.predict(points) if len(points) else nowhere
        return drift

    def dump(self) -> list[bytes | np.ndarray]:
        """The count, then the columns in use. One that is constant, as weights often are, once."""
        used = self._store[:, : max(self._count, 1)]
        varies = (used != used[:, :1]).any(axis=1)
        return [
            _COUNTS.pack(self._count, *self._memory),
            varies,
            used[:, 0].copy(),
            np.ascontiguousarray(used[varies]),
        ]

    def load(self, reader: Reader) -> None:
        self._count, self._memory[0] = reader.unpack(_COUNTS)
        require(0 <= self._memory[0] <= self._count < 2**62, "drift counts")
        used = self._store[:, : max(self._count, 1)]
        varies = reader.take(np.uint8, len(used)) > 0
        used[:] = reader.take(np.float64, len(used), 1)
        used[varies] = reader.take(np.float64, varies.sum(), used.shape[1])
        require(all_finite(self._store.reshape(-1)), "drift rows")
        require(0 <= used[-1].min() <= used[-1].max() <= MAX_WEIGHT, "drift weights")
