"""The running sums themselves: adding rows to them, merging them, and storing them."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from estimators.arrays import Floats
from estimators.method import Observations
from estimators.numerics.compiling import unnamed
from estimators.online import recursion as tally
from estimators.online import series
from estimators.online.direct import accumulate
from estimators.online.layout import FOLDS, layout_of
from estimators.online.recursion import COUNT, NOISE, WIDTH, PlannedRows, Recursion
from estimators.online.terms import SQUARED
from estimators.settings import EstimatorSettings
from estimators.state import Reader, require
from estimators.uncertainty import FOLD_ROWS

CHUNK_ROWS = 2048
"""Rows that are planned together, where they are added one by one."""
SHORTEST_BLOCK = 256
BLOCK_SHARE = 1 / 4
"""A block is at most this share of the rows before it, so that its bandwidths are much alike."""


@lru_cache(maxsize=256)
def recursion_of(settings: EstimatorSettings) -> Recursion:
    layout, none = layout_of(settings), (0.0, 0.0)
    ends = tuple(layout.tables.coordinates[0, [0, -1]].tolist())
    forgets = settings.half_life is not None
    return Recursion(layout.alpha, forgets, settings.beta or none, settings.theta or none, ends)


@dataclass(slots=True)
class Sums:
    """What `accumulate` works on."""

    settings: EstimatorSettings
    c: Floats
    unit: Floats
    origin: Floats
    tallies: Floats
    sums: Floats
    folds: Floats

    @classmethod
    def empty(cls, settings: EstimatorSettings, c: Floats, origin: Floats) -> Self:
        arrays = (np.zeros(shape) for shape in cls._shapes(settings)[3:])
        return cls(settings, c.copy(), c.copy(), origin, *arrays)

    @staticmethod
    def _shapes(settings: EstimatorSettings) -> list[tuple[int, ...]]:
        layout = layout_of(settings)
        inputs, width, points = (settings.inputs,), (1 + settings.covariates,), len(layout.points)
        folds = FOLDS, layout.fold_terms, -(-points // layout.tables.fold_step)
        return [inputs, inputs, width, (tally.TALLIES,), (len(layout.rows), points), folds]

    @property
    def count(self) -> int:
        return int(self.tallies[COUNT])

    @property
    def effective_size(self) -> float:
        weight, squares = self.tallies[tally.WEIGHT], self.tallies[tally.WEIGHT2]
        return float(min(max(weight * weight / squares, 1.0), 2.0**62)) if squares > 0 else 1.0

    @property
    def shrinkage(self) -> float:
        """The latest bandwidth over c."""
        index = self.effective_size if self.settings.half_life else float(max(self.count, 1))
        return tally.shrinkage(index, recursion_of(self.settings))

    @property
    def block(self) -> int:
        """How many rows must be added together next, or 0 if they may come in any batches."""
        longest = layout_of(self.settings).longest_block
        return longest and min(max(int(BLOCK_SHARE * self.count), SHORTEST_BLOCK), longest)

    @property
    def _open_fold(self) -> int:
        return self.count // FOLD_ROWS % FOLDS

    def add(self, rows: Observations) -> None:
        """Add rows, which are one block if the layout has blocks."""
        settings, layout = self.settings, layout_of(self.settings)
        recursion, tables = unnamed(recursion_of(settings)), unnamed(layout.tables)
        most = max(layout.longest_block, CHUNK_ROWS)
        origin = self.origin[:0] if settings.is_density else self.origin  # It has no y.
        while len(rows.y):
            if settings.beta:
                self._make_room(*settings.beta)
            part = rows if len(rows.y) <= most else rows.part(slice(most))
            fold, c, unit = self._open_fold, self.c, self.unit
            values, plan = tally.plan_rows(unnamed(part), recursion, self.tallies, origin, c, unit)
            done = plan.shape[1]
            planned: tuple = part.x[:done], values, plan, c, unit
            if layout.longest_block:
                planned = unnamed(self._add_series(PlannedRows(*planned), fold))
            accumulate(planned, tables, self.sums, self.folds, fold, self._open_fold)
            if done == len(rows.y):
                return
            rows = rows.part(slice(done, None))

    def _make_room(self, a: float, b: float) -> None:
        """Fade the sums if beta_n gives the next row all the weight, or their own grows large."""
        if a * (self.count + 1.0) ** -b >= 1:
            self.fade(0.0)
        elif self.tallies[tally.BETA_TOTAL] > tally.LARGE_WEIGHT:
            self.fade(1 / tally.LARGE_WEIGHT)

    def _add_series(self, rows: PlannedRows, fold: int) -> PlannedRows:
        """Add what series can of a block, and return the other rows."""
        tables, (x, values, plan, c, unit) = layout_of(self.settings).tables, rows
        fold_axis = tables.coordinates[0, :: tables.fold_step].copy()
        first_row, orders = self.count - len(x), series.orders_for(plan, tables.density)
        self.folds[fold] += self._as_fold(self.sums)
        marks = series.add_series(rows, tables, self.sums, self.folds, fold_axis, first_row, orders)
        self.folds[fold] -= self._as_fold(self.sums)
        left = np.flatnonzero(marks)
        return PlannedRows(x[left], values.take(left, 1), plan.take(left, 1), c, unit)

    def _as_fold(self, sums: Floats) -> Floats:
        """The terms and points that folds keep."""
        layout = layout_of(self.settings)
        return sums[: layout.fold_terms, :: layout.tables.fold_step]

    def copy(self) -> Self:
        return type(self)(self.settings, *(array.copy() for array in self.dump()))

    def fade(self, factor: float) -> None:
        terms = layout_of(self.settings).tables.terms
        tally.fade(self.sums, self.folds, self.tallies, terms, factor)

    def closed_folds(self) -> Floats:
        """Each fold's own sums."""
        folds = self.folds.copy()
        folds[self._open_fold] += self._as_fold(self.sums)
        return folds

    def merge(self, other: Self) -> None:
        """Add sums that may have another origin and unit."""
        other = other.copy()
        if self.settings.beta:
            for side in (self, other):
                side.fade(side.count / (side.tallies[tally.BETA_TOTAL] or 1.0))
        folds = self.closed_folds() + self._converted(other, other.closed_folds())
        self.sums += self._converted(other, other.sums)
        volume = np.prod(other.unit / self.unit)
        other.tallies[WIDTH] *= volume ** (2 / self.settings.inputs)
        other.tallies[NOISE] /= volume
        self.tallies += other.tallies
        folds[self._open_fold] -= self._as_fold(self.sums)
        self.folds = folds

    def _converted(self, other: Self, sums: Floats) -> Floats:
        """Another's terms, which run along the last axis but one, about this origin and unit."""
        rows = layout_of(self.settings).rows
        shift, ratio = np.append(0.0, other.origin - self.origin), other.unit / self.unit
        result = np.empty_like(sums)
        for (kernel, monomial, a, b), row in list(rows.items())[: sums.shape[-2]]:
            own, with_a, with_b, plain = (
                sums[..., rows[kernel, monomial, *pair], :]
                for pair in ((a, b), (0, a), (0, b), (0, 0))
            )
            moved = own + shift[b] * with_a + shift[a] * (with_b + shift[b] * plain)
            scale = 1.0 if self.settings.scaled else math.prod(ratio[k] for k in monomial)
            result[..., row, :] = moved * (scale / np.prod(ratio) ** (1 + (kernel == SQUARED)))
        return result

    def dump(self) -> list[Floats]:
        return [self.c, self.unit, self.origin, self.tallies, self.sums, self.folds]

    @classmethod
    def load(cls, settings: EstimatorSettings, reader: Reader) -> tuple[Self, int]:
        """The sums, and how many rows format 1 had set aside."""
        shapes, dropped = cls._shapes(settings), 0.0
        if reader.version == 1:  # It had limits after the origin, and one more tally.
            shapes[3:4] = shapes[2], (tally.TALLIES + 1,)
        arrays = [reader.take(np.float64, *shape) for shape in shapes]
        if reader.version == 1:
            arrays[3:5], dropped = [arrays[4][:-1].copy()], arrays[4][-1]
        self = cls(settings, *arrays)
        scales, tallies = self.c.tolist() + self.unit.tolist(), self.tallies.tolist()
        require(all(1e-160 < scale < 1e160 for scale in scales), "bandwidths")
        require(all(0 <= value < math.inf for value in tallies), "tallies")
        require(0 <= dropped <= tallies[COUNT] < 2**53, "counts")
        return self, int(dropped)
