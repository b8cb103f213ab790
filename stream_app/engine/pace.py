"""What a model's rows have cost to learn, so that work can be cut to length before it is begun.

A row costs from tens of nanoseconds to a millisecond, depending on the estimator and its points.
"""

from collections.abc import Callable
from typing import NamedTuple

STEP_SECONDS = 0.02
"""How long one call of an estimator should keep the worker from everything else."""

_FEWEST_ROWS = 64  # below this, the call itself is most of the cost
_GROWTH = 4  # an estimator may only have put a few rows by, so a quick step proves little
_MEMORY_SECONDS = 1


class Clocks(NamedTuple):
    wall: Callable[[], float]  # in epoch seconds
    work: Callable[[], float]  # seconds of computing, from any start


class Pace:
    def __init__(self) -> None:
        self.step = _FEWEST_ROWS * _GROWTH  # rows for one call
        self._rows, self._seconds = float(self.step), STEP_SECONDS

    def seconds(self, rows: int) -> float:
        return rows * self._seconds / self._rows

    def note(self, rows: int, seconds: float) -> None:
        fitting = rows * STEP_SECONDS / max(seconds, 1e-9)
        if fitting < rows:
            self.step = max(int(fitting), _FEWEST_ROWS)
        else:
            self.step = max(self.step, min(int(fitting), _GROWTH * rows))
        kept = min(1, _MEMORY_SECONDS / (self._seconds + seconds))
        self._rows, self._seconds = (self._rows + rows) * kept, (self._seconds + seconds) * kept
