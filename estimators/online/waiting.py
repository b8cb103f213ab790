"""Rows that wait until they make a block."""

import struct
from typing import Self

import numpy as np

from estimators.intake import all_finite
from estimators.method import MAX_WEIGHT, Observations
from estimators.settings import EstimatorSettings
from estimators.state import Reader, require

MOST_PARTS = 64

_LENGTHS = struct.Struct("<3q")


class Waiting:
    """Rows in the order they came."""

    def __init__(self) -> None:
        self.count = 0
        self._parts: list[Observations] = []

    def add(self, rows: Observations) -> None:
        """Keep these very arrays."""
        self._parts.append(rows)
        self.count += len(rows.y)
        if len(self._parts) > MOST_PARTS:
            self.rows()

    def rows(self) -> Observations:
        """All of them. There must be some."""
        if len(self._parts) > 1:
            self._parts = [Observations(*map(np.concatenate, zip(*self._parts, strict=True)))]
        return self._parts[0]

    def dump(self) -> list[np.ndarray]:
        """Where y or the weight is the same in every row, it is stored once."""
        if not self.count:
            return [np.zeros(3, np.int64)]
        x, covariates, *columns = self.rows()
        y, weights = (column if (column != column[0]).any() else column[:1] for column in columns)
        return [np.array([self.count, len(y), len(weights)]), x, covariates, y, weights]

    @classmethod
    def load(cls, settings: EstimatorSettings, reader: Reader, block: int) -> Self:
        self = cls()
        count, *lengths = reader.unpack(_LENGTHS)
        require(0 <= count < max(block, 1) and {*lengths} <= {min(count, 1), count}, "waiting rows")
        if count:
            tables = [reader.take(np.float64, count, k) for k in (1, settings.covariates)]
            columns = [reader.take(np.float64, k).repeat(count // k) for k in lengths]
            rows = Observations(*tables, *columns)
            require(all(all_finite(array.reshape(-1)) for array in rows), "waiting rows")
            require(rows.weights.max() <= MAX_WEIGHT, "waiting rows")
            self.add(rows)
        return self
