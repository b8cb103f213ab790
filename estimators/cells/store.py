"""The cell store: the storage half of every automatic method.

Each input is divided into strips, and a cell is one strip of each input. A row that falls in a cell
with room is added to the cell's moments. Any other row waits as it is. When the waiting rows fill
their buffer the store is rebuilt: the strips are chosen afresh, the old cells are poured into the
new, and the rows are added.

Rebuilds depend on the rows alone, never on where a batch ends. Reading rebuilds a copy.
"""

import math
import struct
from collections.abc import Sequence
from typing import Self

import numpy as np

from estimators.arrays import Floats
from estimators.cells.deposit import deposit
from estimators.cells.fields import MEAN, WEIGHT, WEIGHT2, scatter_at
from estimators.cells.histograms.record import HistogramArrays
from estimators.cells.layout import LARGEST, LIGHTEST, LOW, ROOM, StoreArrays, layout_for
from estimators.cells.pour import pour
from estimators.cells.stored import dump_layout, is_sound, load_layout, refolded
from estimators.cells.strips import choose_strips, give_room, weighted, with_rows
from estimators.cells.view import Cells, unpack
from estimators.method import Observations, Unscreened
from estimators.numerics.compiling import unnamed
from estimators.settings import EstimatorSettings
from estimators.state import Reader, require

FADED = 2.0**-12
"""A cell is dropped once it has faded to this share of a typical row's weight."""

_HEAD = struct.Struct("<4q")
_FORMAT_1_HEAD = struct.Struct("<5q")
_NO_STRIPS = np.empty((3, 0))
_UNNUMBERED = np.empty(0)


def _middle(values: Floats) -> Floats:
    """Each column's median. An even sample is enough, and quicker."""
    values = values[:: 1 + len(values) // 128]
    return np.sort(values, axis=0)[(len(values) - 1) // 2].copy()


class CellStore:
    """The moments of a stream's rows, in cells that follow the data, within a byte budget."""

    largest = LARGEST, LARGEST
    unscreened: Unscreened | None = None
    _histograms: HistogramArrays | None = None
    """For a subclass that keeps them: rows are counted there too."""
    _read_histograms: HistogramArrays | None = None
    """Those that go with `cells`."""

    def __init__(self, settings: EstimatorSettings) -> None:
        self.settings = settings
        self.layout = layout = layout_for(settings)
        self._marks = (0,) * layout.inputs, (0,) * layout.values
        self._rows = 0
        self._strips = [_NO_STRIPS, _NO_STRIPS]
        self._table = np.empty((0, 0, layout.cell_size))
        self._origin = np.zeros(layout.values - layout.inputs)
        self._waiting = np.empty((0, layout.values + 2))
        self._waiting_count = 0
        self._cells: Cells | None = None

    def add(self, rows: Observations) -> None:
        """Count the rows, in order."""
        self._take(rows, _UNNUMBERED)
        self._rows += len(rows.weights)

    def cells(self) -> Cells:
        """Every row so far, as cells."""
        if self._cells is None:
            store = self._copy()
            if store._waiting_count:
                store._absorb(self._strips_to_read())
            self._cells = Cells._make(unpack(store._arrays(), self.layout.inputs))
            self._read_histograms = store._histograms
        return self._cells

    def fade(self, factor: float) -> None:
        """Multiply every weight so far by `factor`, and drop what has faded to nothing."""
        self._cells = None
        layout, table = self.layout, self._table
        waiting = self._waiting[: self._waiting_count]
        weights = waiting[:, layout.values]
        weights *= factor
        table[..., WEIGHT] *= factor
        table[..., WEIGHT2] *= factor * factor
        table[..., scatter_at(layout.values, 0, 0) :] *= factor

        total = table[..., WEIGHT].sum() + weights.sum()
        squares = table[..., WEIGHT2].sum() + (weights * weights).sum()
        least = max(FADED * squares / total, LIGHTEST) if total else LIGHTEST
        self._wait(waiting[weights >= least])
        table[table[..., WEIGHT] < least] = 0.0
        self._drop_empty_strips()

    def check_merge(self, other: Self) -> None:
        """Any two stores can merge."""

    def merge(self, other: Self) -> None:
        """Take in the rows of another store, leaving it unchanged."""
        theirs = other._copy()
        later = theirs._take_waiting().copy()
        later[:, -1] += self._rows
        waiting = np.vstack([self._take_waiting(), later])
        if theirs._table.size:
            self._merge_cells(theirs)
        self._rows += theirs._rows
        self._take(*self._as_rows(waiting))

    def dump(self) -> Sequence[np.ndarray]:
        """The state, with only the strips and waiting rows in use."""
        head = [self._rows, self._waiting_count, *self._table.shape[:2]]
        waiting = self._waiting[: self._waiting_count]
        arrays = np.array(head, np.int64), self._origin, *self._strips, self._table, waiting
        return [dump_layout(self.layout), *arrays]

    @classmethod
    def load(cls, settings: EstimatorSettings, reader: Reader) -> Self:
        """Undo `dump`, refusing anything that the compiled loops could not safely use."""
        store = cls(settings)
        usual = store.layout
        store.layout = layout = load_layout(settings, reader)
        if reader.version == 1:
            store._rows, dropped, waiting, count0, count1 = reader.unpack(_FORMAT_1_HEAD)
        else:
            store._rows, waiting, count0, count1 = reader.unpack(_HEAD)
        require(0 <= waiting <= store._rows < 2**62, "row count")
        require(waiting <= (layout.most_waiting if count0 else layout.first_waiting), "rows")
        most1 = layout.most_strips if layout.inputs == 2 else 1
        in_range = 0 < count0 <= layout.most_strips and 0 < count1 <= most1
        require(in_range or count0 == count1 == 0, "strip count")

        store._origin = reader.take(np.float64, len(store._origin))
        if reader.version == 1:
            reach = reader.take(np.float64, len(store._origin))
        if count0:
            for axis, count in enumerate((count0, count1)[: layout.inputs]):
                store._strips[axis] = reader.take(np.float64, 3, count)
            store._table = reader.take(np.float64, count0, count1, layout.cell_size)
        store._wait(reader.take(np.float64, waiting, layout.values + 2))
        if reader.version == 1:
            store._give_up_unscreened(reach, dropped)
        require(is_sound(store._arrays()), "cells")
        store._load_histograms(reader)
        if layout.folds == usual.folds:
            return store
        # The number of folds is compiled in, so such cells move to a store of today's layout.
        if count0:
            store._table = refolded(store._table, layout, usual)
        moved = cls(settings)
        moved.merge(store)
        moved.unscreened = store.unscreened
        return moved

    def _load_histograms(self, reader: Reader) -> None:
        """There are none here."""

    def _give_up_unscreened(self, reach: Floats, dropped: int) -> None:
        """In format 1, absurd rows waited with the rest, and those within `reach` were believed.

        These stay. But `reach` may span a code that was counted, so it is no range for new rows.
        """
        waiting, ranges = self._take_waiting(), None
        if self._table.size:
            values = waiting[:, self.layout.inputs : self.layout.values]
            believed = (np.abs(values - self._origin) <= reach).all(axis=1)
            self._wait(waiting[believed])
            waiting = waiting[~believed]
            # An absurd input had a strip of its own, at one end.
            lows = [strips[LOW] for strips in self._strips[: self.layout.inputs]]
            ends = [(low[len(low) // 10], low[-1 - len(low) // 10]) for low in lows]
            ranges = np.hstack([np.transpose(ends), [self._origin, self._origin]])
        rows = self._as_rows(waiting)[0]
        self._rows -= len(rows.y)
        self.unscreened = Unscreened(rows, ranges, dropped)

    def _strips_to_read(self) -> int:
        """The most strips that `cells` gives. A subclass may raise it, to keep rows apart."""
        return self.layout.most_strips

    def _take(self, rows: Observations, numbers: Floats) -> None:
        """Deposit the rows, rebuilding whenever the buffer of waiting rows is full."""
        self._cells = None
        row, count = 0, len(rows.weights)
        while (row := self._deposit(rows, numbers, row)) < count:
            if self._waiting_count == self._most_waiting():
                self._rebuild()
            self._reserve(min(self._most_waiting(), 2 * self._waiting_count + count - row))

    def _most_waiting(self) -> int:
        return self.layout.most_waiting if self._table.size else self.layout.first_waiting

    def _arrays(self) -> StoreArrays:
        return self._strips[0], self._strips[1], self._table, self._origin, self._waiting

    def _deposit(self, rows: Observations, numbers: Floats, row: int) -> int:
        row, self._waiting_count = deposit(
            self._marks,
            self._arrays(),
            self._histograms and (self._histograms[0].reshape(-1), *self._histograms[1:]),
            self._waiting_count,
            unnamed(rows),
            row,
            numbers,
            self._rows,
        )
        return row

    def _reserve(self, size: int) -> None:
        """Make the buffer of waiting rows `size` long."""
        waiting = np.empty((size, self._waiting.shape[1]))
        waiting[: self._waiting_count] = self._waiting[: self._waiting_count]
        self._waiting = waiting

    def _wait(self, rows: Floats) -> None:
        self._waiting, self._waiting_count = rows, len(rows)

    def _take_waiting(self) -> Floats:
        rows = self._waiting[: self._waiting_count]
        self._wait(rows[:0])
        return rows

    def _as_rows(self, waiting: Floats) -> tuple[Observations, Floats]:
        """Rows of the buffer as `deposit` takes them, and their numbers."""
        inputs, values = self.layout.inputs, self.layout.values
        columns = waiting.T.copy()
        x = np.ascontiguousarray(columns[:inputs].T)
        covariates = np.ascontiguousarray(columns[inputs : values - 1].T)
        return Observations(x, covariates, columns[values - 1], columns[values]), columns[-1]

    def _copy(self) -> Self:
        """A copy that shares the large arrays, which a rebuild replaces rather than writes to."""
        store = object.__new__(type(self))
        store.__dict__.update(self.__dict__)
        store._strips = list(self._strips)
        return store

    def _rebuild(self) -> None:
        """Empty the buffer, and give the new strips their room."""
        for axis, strips in enumerate(self._absorb(self.layout.most_strips)):
            give_room(strips, self.layout.most_strips)
            self._strips[axis] = strips

    def _absorb(self, most: int) -> list[Floats]:
        """Choose up to `most` strips for each input afresh, and add the waiting rows.

        Return the new strips with their weights. The store's own are left with endless room.
        """
        rows, numbers = self._as_rows(waiting := self._take_waiting())
        if not self._table.size:
            self._origin = _middle(waiting[:, self.layout.inputs : self.layout.values])
        chosen = [
            choose_strips(with_rows(self._weighted(axis), rows.x, axis, rows.weights, most), most)
            for axis in range(self.layout.inputs)
        ]
        for axis, strips in enumerate(chosen):
            self._pour(axis, strips.copy())
            self._strips[axis][ROOM] = math.inf
        if not self._table.size:
            counts = [max(strips.shape[1], 1) for strips in self._strips]
            self._table = np.zeros((*counts, self.layout.cell_size))
        self._deposit(rows, numbers, 0)
        return chosen

    def _merge_cells(self, theirs: Self) -> None:
        """Pour both stores' cells onto strips chosen for the two together. Uses up `theirs`."""
        layout = self.layout
        if not self._table.size:
            self._origin, self._table = theirs._origin, theirs._table.copy()
            self._strips = [strips.copy() for strips in theirs._strips]
            for axis in range(layout.inputs):
                if self._strips[axis].shape[1] > layout.most_strips:  # Their layout is another.
                    strips = choose_strips(self._weighted(axis), layout.most_strips)
                    give_room(strips, layout.most_strips)
                    self._pour(axis, strips)
            return
        theirs._move_origin(theirs._origin - self._origin)
        for axis in range(layout.inputs):
            ranges = np.hstack([self._weighted(axis), theirs._weighted(axis)])
            strips = choose_strips(ranges, layout.most_strips)
            give_room(strips, layout.most_strips)
            self._pour(axis, strips)
            theirs._pour(axis, strips)
        theirs._pour_into(self._table, 0, self._strips[0])

    def _weighted(self, axis: int) -> Floats:
        """An input's strips, with their weights in place of their room."""
        return weighted(self._strips[axis], self._table, axis)

    def _pour(self, axis: int, strips: Floats) -> None:
        if self._table.size:
            shape = list(self._table.shape)
            shape[axis] = strips.shape[1]
            table = np.zeros(shape)
            self._pour_into(table, axis, strips)
            self._table = table
        self._strips[axis] = strips

    def _pour_into(self, table: Floats, axis: int, strips: Floats) -> Floats:
        sizes = self.layout.inputs, self.layout.values
        return pour(self._table, self._strips[axis], strips, axis, sizes, table)

    def _move_origin(self, shift: Floats) -> None:
        """Add `shift` to every covariate and y, in a copy of the table."""
        layout = self.layout
        self._table = table = self._table.copy()
        table[..., MEAN + layout.inputs : MEAN + layout.values] += shift
        folds = layout.folds_in(table)
        folds[..., 1:] += folds[..., :1] * shift
        table[table[..., WEIGHT] == 0] = 0.0

    def _drop_empty_strips(self) -> None:
        held = self._table[..., WEIGHT] > 0
        for axis in range(self.layout.inputs):
            self._keep_strips(axis, np.asarray(held.any(axis=1 - axis)))
        if not self._table.size:
            self._table = np.empty((0, 0, self.layout.cell_size))

    def _keep_strips(self, axis: int, used: np.ndarray) -> None:
        if not used.all():
            self._strips[axis] = np.ascontiguousarray(self._strips[axis][:, used])
            self._table = np.ascontiguousarray(self._table.compress(used, axis))
