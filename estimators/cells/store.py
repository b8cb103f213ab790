"""The cell store: the storage half of every automatic method.

Each input is divided into strips, and a cell is one strip of each input. A row that falls in a cell
with room, and whose y is no record, is added to the cell's moments. Any other row waits as it is.
When the waiting rows fill their buffer the store is rebuilt: they are screened, the strips are
chosen afresh, the old cells are poured into the new, and the rows are added.

Rebuilds depend on the rows alone, never on where a batch ends. Reading rebuilds a copy.
"""

import math
import struct
from collections.abc import Sequence
from typing import Self

import numpy as np
from numba import njit

from estimators.arrays import Floats
from estimators.cells.deposit import deposit
from estimators.cells.layout import (
    END,
    LARGEST,
    LIGHTEST,
    LOW,
    MEAN,
    ROOM,
    WEIGHT,
    WEIGHT2,
    layout_for,
)
from estimators.cells.pour import pour
from estimators.cells.screen import BURST, ORIGIN, REACH, first_fence, screen
from estimators.cells.strips import MASS, choose_strips, give_room, with_rows
from estimators.cells.view import Cells, unpack
from estimators.method import Rows
from estimators.settings import Settings
from estimators.state import Reader, require

FADED = 2.0**-12
"""A cell is dropped once it has faded to this share of a typical row's weight."""

_HEAD = struct.Struct("<5q")
_NO_STRIPS = np.empty((3, 0))
_UNNUMBERED = np.empty(0)


class CellStore:
    """The moments of a stream's rows, in cells that follow the data, within a byte budget."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.layout = layout = layout_for(settings)
        self._rows = 0
        self._dropped = 0
        self._strips = [_NO_STRIPS, _NO_STRIPS]
        self._table = np.empty((0, 0, layout.cell_size))
        self._fence = np.zeros((2, layout.values - layout.inputs))
        self._waiting = np.empty((0, layout.values + 2))
        self._waiting_count = 0
        self._cells: Cells | None = None

    def add(self, rows: Rows) -> None:
        """Count the rows, in order."""
        self._cells = None
        row, count = 0, len(rows.weights)
        while True:
            most = self.layout.most_waiting if self._table.size else self.layout.first_waiting
            self._reserve(min(most, self._waiting_count + count - row))
            row = self._deposit(rows, _UNNUMBERED, row)
            if row == count:
                break
            self._rebuild(self.layout.most_strips)
        self._rows += count

    def cells(self) -> Cells:
        """Every row so far, as cells."""
        if self._cells is None:
            self._cells = self.cells_up_to(self._strips_to_read())
        return self._cells

    def cells_up_to(self, most_strips: int) -> Cells:
        """Like `cells`, with a limit of the caller's. A high one keeps waiting rows apart."""
        store = self._settled(most_strips)
        arrays = unpack(store._table, *store._strips, store._fence[ORIGIN], self.layout.inputs)
        return Cells._make((*arrays, store._dropped + store._waiting_count))

    def fade(self, factor: float) -> None:
        """Multiply every weight so far by `factor`, and drop what has faded to nothing."""
        self._cells = None
        layout, table = self.layout, self._table
        waiting = self._waiting[: self._waiting_count]
        weights = waiting[:, layout.values]
        weights *= factor
        table[..., WEIGHT] *= factor
        table[..., WEIGHT2] *= factor * factor
        table[..., MEAN + layout.values :] *= factor

        total = table[..., WEIGHT].sum() + weights.sum()
        squares = table[..., WEIGHT2].sum() + (weights * weights).sum()
        least = max(FADED * squares / total, LIGHTEST) if total else LIGHTEST
        self._wait(waiting[weights >= least])
        table[table[..., WEIGHT] < least] = 0.0
        self._drop_empty_strips()

    def merge(self, other: Self) -> None:
        """Take in the rows of another store, leaving it unchanged."""
        self._cells = None
        layout = self.layout
        theirs = other._settled(layout.most_strips)
        if theirs._table.size:
            if self._waiting_count:
                self._rebuild(layout.most_strips)
            if not self._table.size:
                self._fence = theirs._fence.copy()
            shift = theirs._fence[ORIGIN] - self._fence[ORIGIN]
            self._fence[REACH] = np.maximum(self._fence[REACH], theirs._fence[REACH] + abs(shift))
            theirs._move_origin(shift)
            for axis in range(layout.inputs):
                ranges = np.hstack([self._weighted(axis), theirs._weighted(axis)])
                strips = choose_strips(ranges, layout.most_strips)
                self._pour(axis, strips)
                theirs._pour(axis, strips)
            if self._table.size:
                pour(
                    theirs._table, theirs._strips[0], self._strips[0], 0, layout.values, self._table
                )
            else:
                self._table = theirs._table
            for strips in self._strips:
                give_room(strips)
        self._rows += other._rows
        self._dropped += theirs._dropped + theirs._waiting_count

    def dump(self) -> Sequence[np.ndarray]:
        """The state, with only the strips and waiting rows in use."""
        head = [self._rows, self._dropped, self._waiting_count, *self._table.shape[:2]]
        waiting = self._waiting[: self._waiting_count]
        return [np.array(head, np.int64), self._fence, *self._strips, self._table, waiting]

    @classmethod
    def load(cls, settings: Settings, reader: Reader) -> Self:
        """Undo `dump`, refusing anything that the compiled loops could not safely use."""
        store = cls(settings)
        layout = store.layout
        store._rows, store._dropped, waiting, count0, count1 = reader.unpack(_HEAD)
        require(0 <= store._dropped <= store._rows < 2**62, "row count")
        require(0 <= waiting <= (layout.most_waiting if count0 else layout.first_waiting), "rows")
        most1 = layout.most_strips if layout.inputs == 2 else 1
        in_range = 0 < count0 <= layout.most_strips and 0 < count1 <= most1
        require(in_range or count0 == count1 == 0, "strip count")

        store._fence = reader.take(np.float64, *store._fence.shape)
        if count0:
            for axis, count in enumerate((count0, count1)[: layout.inputs]):
                store._strips[axis] = reader.take(np.float64, 3, count)
            store._table = reader.take(np.float64, count0, count1, layout.cell_size)
        store._waiting = reader.take(np.float64, waiting, layout.values + 2)
        store._waiting_count = waiting
        require(_is_sound(store._fence, *store._strips, store._table, store._waiting), "cells")
        return store

    def _strips_to_read(self) -> int:
        """The limit that `cells` uses, for a subclass to change."""
        return self.layout.most_strips

    def _deposit(self, rows: Rows, numbers: Floats, row: int) -> int:
        marks = (0,) * self.layout.inputs, (0,) * self.layout.values
        row, self._waiting_count = deposit(
            *marks,
            *rows,
            numbers,
            row,
            self._rows,
            *self._strips,
            self._table,
            self._fence,
            self._waiting,
            self._waiting_count,
        )
        return row

    def _reserve(self, size: int) -> None:
        """Make the buffer of waiting rows `size` long."""
        if size != len(self._waiting):
            waiting = np.empty((size, self._waiting.shape[1]))
            waiting[: self._waiting_count] = self._waiting[: self._waiting_count]
            self._waiting = waiting

    def _wait(self, rows: Floats) -> None:
        self._waiting, self._waiting_count = rows, len(rows)

    def _settled(self, most_strips: int) -> "CellStore":
        """A copy in which only suspect rows still wait."""
        store = CellStore.__new__(CellStore)
        store.__dict__.update(self.__dict__)
        store._strips, store._fence = list(self._strips), self._fence.copy()
        if self._waiting_count:
            store._rebuild(most_strips)
        return store

    def _rebuild(self, most_strips: int) -> None:
        """Choose the strips afresh and add the waiting rows. Writes to no old array but the fence."""
        inputs, values = self.layout.inputs, self.layout.values
        rows = self._screen()
        if not len(rows):
            return
        columns = np.ascontiguousarray(rows.T)
        weights, numbers = columns[values], columns[values + 1]
        chosen = [
            choose_strips(
                with_rows(self._weighted(axis), columns[axis], weights, most_strips), most_strips
            )
            for axis in range(inputs)
        ]
        for axis, strips in enumerate(chosen):
            self._pour(axis, strips.copy())
            self._strips[axis][ROOM] = math.inf
        if not self._table.size:
            shape = chosen[0].shape[1], chosen[1].shape[1] if inputs == 2 else 1
            self._table = np.zeros((*shape, self.layout.cell_size))
        x, covariates = rows[:, :inputs].copy(), rows[:, inputs : values - 1].copy()
        self._deposit(Rows(x, covariates, columns[values - 1], weights), numbers, 0)
        for axis, strips in enumerate(chosen):
            give_room(strips)
            self._strips[axis] = strips

    def _screen(self) -> Floats:
        """Take the believable rows out of the buffer. The latest suspects stay for another look."""
        inputs, values = self.layout.inputs, self.layout.values
        rows = self._waiting[: self._waiting_count]
        self._wait(rows[:0])
        if np.abs(rows).max() > LARGEST:
            sane = np.abs(rows).max(axis=1) <= LARGEST
            self._dropped += len(rows) - int(sane.sum())
            rows = rows[sane]
        if values == inputs or not len(rows):
            return rows
        if not self._table.size:
            self._fence = first_fence(rows[:, inputs:values])
        suspect = screen(rows[:, inputs:values], rows[:, values + 1], self._fence, self._dropped)
        if suspect is None:
            return rows
        self._wait(rows[suspect][-BURST:])
        self._dropped += int(suspect.sum()) - self._waiting_count
        return rows[~suspect]

    def _weighted(self, axis: int) -> Floats:
        """An input's strips, with their weights in place of their room."""
        strips = self._strips[axis].copy()
        if self._table.size:
            strips[MASS] = self._table[..., WEIGHT].sum(axis=1 - axis)
        return strips

    def _pour(self, axis: int, strips: Floats) -> None:
        if self._table.size:
            shape = list(self._table.shape)
            shape[axis] = strips.shape[1]
            table = np.zeros(shape)
            pour(self._table, self._strips[axis], strips, axis, self.layout.values, table)
            self._table = table
        self._strips[axis] = strips

    def _move_origin(self, shift: Floats) -> None:
        """Add `shift` to every covariate and y, in a copy of the table."""
        layout = self.layout
        self._table = table = self._table.copy()
        table[..., MEAN + layout.inputs : MEAN + layout.values] += shift
        for fold in range(layout.first_fold, layout.cell_size, 1 + len(shift)):
            table[..., fold + 1 : fold + 1 + len(shift)] += table[..., fold, None] * shift
        table[table[..., WEIGHT] == 0] = 0.0

    def _drop_empty_strips(self) -> None:
        held = self._table[..., WEIGHT] > 0
        for axis in range(self.layout.inputs):
            used = held.any(axis=1 - axis)
            if not used.all():
                self._strips[axis] = np.ascontiguousarray(self._strips[axis][:, used])
                self._table = np.ascontiguousarray(self._table.compress(used, axis))
        if not self._table.size:
            self._table = np.empty((0, 0, self.layout.cell_size))


@njit(cache=True, error_model="numpy")
def _is_sound(
    fence: Floats, strips0: Floats, strips1: Floats, table: Floats, waiting: Floats
) -> bool:
    sound = True
    for a in range(fence.shape[1]):
        sound &= abs(fence[ORIGIN, a]) <= LARGEST and 0 <= fence[REACH, a] < 1e10 * LARGEST
    for strips in (strips0, strips1):
        end = -LARGEST
        for k in range(strips.shape[1]):
            sound &= end <= strips[LOW, k] < strips[END, k] <= 2 * LARGEST and strips[ROOM, k] >= 0
            end = strips[END, k]
    numbers = table.reshape(table.size)
    for k in range(len(numbers)):
        sound &= abs(numbers[k]) < 1e250
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            weight, weight2 = table[i, j, WEIGHT], table[i, j, WEIGHT2]
            sound &= (LIGHTEST <= weight < 1e40 and 0 < weight2 < 1e60) or weight == weight2 == 0
    for row in range(len(waiting)):
        for a in range(waiting.shape[1]):
            sound &= abs(waiting[row, a]) < math.inf
        sound &= LIGHTEST <= waiting[row, -2] < 1e40 and 0 <= waiting[row, -1] < 2.0**62
    return sound
