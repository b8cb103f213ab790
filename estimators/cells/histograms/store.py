"""A cell store that keeps a histogram of y beside each cell's moments.

The histograms follow the cells through every rebuild, merge and fade. While cells are being poured,
they are held as `Parts`, and they are rebuilt once, when the strips are final.
"""

import math
import struct
from collections.abc import Sequence
from typing import Self

import numpy as np

from estimators.arrays import Floats, mesh
from estimators.cells.fields import FOLDS, MEAN, WEIGHT
from estimators.cells.histograms.atoms import choose_atoms
from estimators.cells.histograms.parts import Parts, Points
from estimators.cells.histograms.rebuild import rebuilt
from estimators.cells.histograms.record import (
    ABOVE,
    AT,
    COUNT,
    EDGE,
    EDGES,
    MOST_ATOMS,
    RECORD_SIZE,
    ROOM,
    UNUSED,
)
from estimators.cells.histograms.slopes import Targets
from estimators.cells.layout import END, LARGEST, LOW
from estimators.cells.store import CellStore
from estimators.numerics.compiling import compiled
from estimators.settings import EstimatorSettings
from estimators.state import Reader, require
from estimators.uncertainty import FOLD_ROWS

_ATOM_COUNT = struct.Struct("<q")


class HistogramStore(CellStore):
    """The moments and the distribution of y in cells that follow the data, within a byte budget."""

    def __init__(self, settings: EstimatorSettings) -> None:
        super().__init__(settings)
        self._histograms = np.empty((0, 0, RECORD_SIZE)), np.empty(0), np.array([LARGEST, -LARGEST])
        self._parts: Parts | None = None

    def fade(self, factor: float) -> None:
        assert self._histograms
        records = self._histograms[0]
        for weights in (ROOM, slice(ABOVE, EDGE), slice(AT, None)):
            records[..., weights] *= factor
        super().fade(factor)

    def dump(self) -> Sequence[np.ndarray]:
        assert self._histograms
        return [*super().dump(), np.array([len(self._histograms[1])]), *self._histograms]

    def _load_histograms(self, reader: Reader) -> None:
        [count] = reader.unpack(_ATOM_COUNT)
        require(count <= MOST_ATOMS, "atoms")
        records = reader.take(np.float64, *self._table.shape[:2], RECORD_SIZE)
        atoms, extremes = reader.take(np.float64, count), reader.take(np.float64, 2)
        self._histograms = records, atoms, extremes
        require(_are_sound(records.reshape(-1, RECORD_SIZE), atoms, extremes), "histograms")

    def _absorb(self, most: int) -> list[Floats]:
        waiting, extremes = self._waiting[: self._waiting_count], self._loosen()
        chosen = super()._absorb(most)
        self._settle(waiting, extremes)
        return chosen

    def _merge_cells(self, theirs: Self) -> None:
        (low, high), (their_low, their_high) = self._loosen(), theirs._loosen()
        empty = not self._table.size
        if empty:
            self._parts = theirs._parts
        super()._merge_cells(theirs)
        if self._parts and theirs._parts and not empty:
            self._parts = self._parts.joined(theirs._parts)
        self._settle(self._waiting[:0], np.array([min(low, their_low), max(high, their_high)]))

    def _pour_into(self, table: Floats, axis: int, strips: Floats) -> Floats:
        moves = super()._pour_into(table, axis, strips)
        self._parts = self._parts and self._parts.moved(moves, axis)
        return moves

    def _keep_strips(self, axis: int, used: np.ndarray) -> None:
        assert self._histograms
        records, atoms, extremes = self._histograms
        empty = self._table[..., WEIGHT] == 0
        records[empty], records[empty, EDGE:AT] = 0.0, UNUSED
        self._histograms = np.ascontiguousarray(records.compress(used, axis)), atoms, extremes
        super()._keep_strips(axis, used)

    def _corners(self, field: int) -> Floats:
        """(cells, inputs): one end of each cell's strips."""
        return mesh([strips[field] for strips in self._strips[: self.layout.inputs]]).copy()

    def _moments(self, start: int, count: int) -> Floats:
        return self._table.reshape(-1, self.layout.cell_size)[:, start : start + count]

    def _loosen(self) -> Floats:
        """Turn the histograms into parts, one for each cell. Returns the extremes."""
        assert self._histograms
        (records, atoms, extremes), self._histograms = self._histograms, None
        [cell], inputs = self._moments(WEIGHT, 1)[:, 0].nonzero(), self.layout.inputs
        low = self._corners(LOW)[cell] if len(cell) else np.empty((0, inputs))
        values = np.zeros((len(cell), MOST_ATOMS))
        values[:, : len(atoms)] = atoms
        centre = low + self._moments(MEAN, inputs)[cell]
        record = records.reshape(-1, RECORD_SIZE)[cell]
        self._parts = Parts(cell, np.ones(len(cell)), centre, low, record, values)
        return extremes

    def _settle(self, waiting: Floats, extremes: Floats) -> None:
        """Make the histograms of the present cells, from the parts and the rows that waited."""
        assert self._parts
        parts, self._parts = self._parts.chosen(self._parts.cell.argsort(kind="stable")), None
        old, rows = parts.atom_points(), self._points(waiting)
        atoms, points = choose_atoms(old, rows), old.joined(rows)
        points = points.chosen(points.cell.argsort(kind="stable"))

        inputs, low, shape = self.layout.inputs, self._corners(LOW), self._table.shape[:2]
        cells = np.arange(len(low) + 1)
        targets = Targets(
            shape[1],
            low,
            low + self._moments(MEAN, inputs),
            1.0 * (self._corners(END) > np.nextafter(low, math.inf)),
            self._origin + self._moments(MEAN + inputs, 1)[:, 0],
            parts.cell.searchsorted(cells),
            points.cell.searchsorted(cells),
        )
        records = rebuilt(targets, parts, points, atoms).reshape(*shape, RECORD_SIZE)
        plain = points.y[(points.y != atoms[:, None]).all(axis=0)]
        extremes = np.array([plain.min(initial=extremes[0]), plain.max(initial=extremes[1])])
        self._histograms = records, atoms, extremes

    def _points(self, waiting: Floats) -> Points:
        inputs, cell = self.layout.inputs, np.zeros(len(waiting), np.int64)
        for axis, strips in enumerate(self._strips[:inputs]):
            found = strips[LOW, 1:].searchsorted(waiting[:, axis], "right")
            cell = cell * strips.shape[1] + found
        y, weight, number = waiting[:, inputs:].T
        return Points(
            cell, waiting[:, :inputs], y, weight, number.astype(np.int64) // FOLD_ROWS % FOLDS
        )


@compiled
def _are_sound(records: Floats, atoms: Floats, extremes: Floats) -> bool:
    """Whether every number is finite and in range, and the edges in order, as loops assume."""
    sound = abs(extremes[0]) <= LARGEST >= abs(extremes[1])
    for atom in range(len(atoms)):
        sound &= abs(atoms[atom]) <= LARGEST and (not atom or atoms[atom - 1] < atoms[atom])
    for record in records:
        count = record[COUNT]
        sound &= 0 <= count <= EDGES and count == np.floor(count)
        for field in range(RECORD_SIZE):
            sound &= abs(record[field]) <= UNUSED
        for field in range(ABOVE, EDGE):
            sound &= 0 <= record[field] < 1e40 * (field - (EDGE - MOST_ATOMS) < len(atoms)) + 1e-300
        for k in range(EDGES):
            edge, at, after = record[EDGE + k], record[AT + k], record[AT + EDGES + k]
            if k < count:
                sound &= abs(edge) < 1e150 and (not k or record[EDGE + k - 1] < edge)
                sound &= 0 <= at < 1e40 and 0 <= after < 1e40 and (k + 1 < count or after == 0)
            else:
                sound &= edge == UNUSED and at == after == 0
    return sound
