"""What a check is given, and what it gives back."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

REPLICATIONS = 30
QUICK_REPLICATIONS = 4
QUICK_LARGEST = 100_000


class Figure(NamedTuple):
    """A measured value, with the limits that it must lie within. With none it is just reported."""

    line: int
    """Which of `TOPICS` it belongs to."""
    name: str
    value: float
    low: float = -math.inf
    high: float = math.inf
    note: str = ""

    @property
    def met(self) -> bool:
        unlimited = self.low == -math.inf and self.high == math.inf
        return unlimited or bool(self.low <= self.value <= self.high)


TOPICS = {
    1: "Error against the ONLINE estimator at its oracle c, and against peers",
    2: "Real data",
    3: "Order and defects",
    4: "Awkward distributions",
    5: "Bands and serial correlation",
    6: "Estimated over measured error",
    7: "Size and merging",
    8: "Nearest neighbours",
    9: "Forgetting and speed",
}


@dataclass
class Run:
    """The size of a run, and its source of seeded random numbers."""

    quick: bool
    tick: Callable[[], None] = lambda: None
    seed: int = 0

    def sizes(self, *sizes: int) -> list[int]:
        """The sample sizes, without the largest in a quick run."""
        return [size for size in sizes if not self.quick or size <= QUICK_LARGEST]

    def replications(self) -> Iterator[np.random.Generator]:
        """One generator for each replication. Every call gives the same ones."""
        for replication in range(QUICK_REPLICATIONS if self.quick else REPLICATIONS):
            yield np.random.default_rng([self.seed, replication])
            self.tick()
