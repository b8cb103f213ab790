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
from estimators.cells.fields import MEAN, WEIGHT
from estimators.cells.histograms.atoms import choose_atoms
from estimators.cells.histograms.emphasis import emphasis_of
from estimators.cells.histograms.grain import grain_of
from estimators.cells.histograms.parts import Parts, Points, by_cell
from estimators.cells.histograms.rebuild import rebuilt
from estimators.cells.histograms.record import (
    ABOVE,
    AT,
    COUNT,
    EDGE,
    EDGES,
    GRAIN,
    GREATEST,
    LEAST,
    MOST_ATOMS,
    OPEN,
    RECORD_SIZE,
    ROOM,
    UNUSED,
)
from estimators.cells.histograms.slopes import Targets
from estimators.cells.layout import END, LARGEST, LOW
from estimators.cells.layout import ROOM as STRIP_ROOM
from estimators.cells.store import CellStore
from estimators.cells.strips import GROWTH, MASS
from estimators.numerics.compiling import compiled
from estimators.settings import EstimatorSettings
from estimators.state import Reader, require

_NO_SUPPORT = np.array([LARGEST, -LARGEST, 0.0])
_ATOM_COUNT = struct.Struct("<q")


class HistogramStore(CellStore):
    """The moments and the distribution of y in cells that follow the data, within a byte budget."""

    def __init__(self, settings: EstimatorSettings) -> None:
        super().__init__(settings)
        self._histograms = np.empty((0, 0, RECORD_SIZE)), np.empty(0), _NO_SUPPORT.copy()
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
        atoms, support = reader.take(np.float64, count), reader.take(np.float64, 3)
        self._histograms = records, atoms, support
        require(_are_sound(records.reshape(-1, RECORD_SIZE), atoms, support), "histograms")

    def _rebuild(self) -> None:
        """Every strip fills up as the store grows, since only rows that wait can divide it."""
        super()._rebuild()
        if self.layout.inputs == 1:
            room, weights = self._strips[0][STRIP_ROOM], self._table[:, 0, WEIGHT]
            np.minimum(room, (GROWTH - 1) * weights, out=room, where=room < math.inf)

    def _weighted(self, axis: int) -> Floats:
        strips = super()._weighted(axis)
        if self._parts and self.layout.inputs == 1 and len(self._parts.cell) == strips.shape[1] > 2:
            strips[MASS] *= emphasis_of(strips[LOW], self._table, self._parts.record)
        return strips

    def _absorb(self, most: int) -> list[Floats]:
        waiting, support = self._waiting[: self._waiting_count], self._loosen()
        chosen = super()._absorb(most)
        self._settle(waiting, support)
        return chosen

    def _merge_cells(self, theirs: Self) -> None:
        support = _united(self._loosen(), theirs._loosen())
        empty = not self._table.size
        if empty:
            self._parts = theirs._parts
        super()._merge_cells(theirs)
        if self._parts and theirs._parts and not empty:
            self._parts = by_cell(self._parts, theirs._parts)
        self._settle(self._waiting[:0], support)

    def _pour_into(self, table: Floats, axis: int, strips: Floats) -> Floats:
        moves = super()._pour_into(table, axis, strips)
        self._parts = self._parts and self._parts.moved(moves, axis)
        return moves

    def _keep_strips(self, axis: int, used: np.ndarray) -> None:
        assert self._histograms
        records, atoms, support = self._histograms
        empty = self._table[..., WEIGHT] == 0
        records[empty], records[empty, EDGE:AT] = 0.0, UNUSED
        self._histograms = np.ascontiguousarray(records.compress(used, axis)), atoms, support
        super()._keep_strips(axis, used)

    def _corners(self, field: int) -> Floats:
        """(cells, inputs): one end of each cell's strips."""
        return mesh([strips[field] for strips in self._strips[: self.layout.inputs]]).copy()

    def _moments(self, start: int, count: int) -> Floats:
        return self._table.reshape(-1, self.layout.cell_size)[:, start : start + count]

    def _loosen(self) -> Floats:
        """Turn the histograms into parts, one for each cell. Returns the support."""
        assert self._histograms
        (records, atoms, support), self._histograms = self._histograms, None
        [cell], inputs = self._moments(WEIGHT, 1)[:, 0].nonzero(), self.layout.inputs
        low = self._corners(LOW)[cell] if len(cell) else np.empty((0, inputs))
        values = np.zeros((len(cell), MOST_ATOMS))
        values[:, : len(atoms)] = atoms
        centre = low + self._moments(MEAN, inputs)[cell]
        record = records.reshape(-1, RECORD_SIZE)[cell]
        self._parts = Parts(cell, np.ones(len(cell)), centre, low, record, values)
        return support

    def _settle(self, waiting: Floats, support: Floats) -> None:
        """Make the histograms of the present cells, from the parts and the rows that waited."""
        assert self._parts
        parts, self._parts = by_cell(self._parts), None
        old, rows = parts.atom_points(), self._points(waiting)
        atoms, points = choose_atoms(old, rows), by_cell(old, rows)

        inputs, low, shape = self.layout.inputs, self._corners(LOW), self._table.shape[:2]
        cells = np.arange(len(low) + 1)
        targets = Targets(
            shape[1],
            low,
            low + self._moments(MEAN, inputs),
            self._corners(END) > np.nextafter(low, math.inf),
            self._origin + self._moments(MEAN + inputs, 1)[:, 0],
            parts.cell.searchsorted(cells),
            points.cell.searchsorted(cells),
        )
        plain = points.y[(points.y != atoms[:, None]).all(axis=0)]
        low, high = plain.min(initial=support[LEAST]), plain.max(initial=support[GREATEST])
        grain = grain_of(plain, float(support[GRAIN]))
        records = rebuilt(targets, parts, points, atoms, grain).reshape(*shape, RECORD_SIZE)
        self._histograms = records, atoms, np.array([low, high, grain])

    def _points(self, waiting: Floats) -> Points:
        inputs, cell = self.layout.inputs, np.zeros(len(waiting), np.int64)
        for axis, strips in enumerate(self._strips[:inputs]):
            found = strips[LOW, 1:].searchsorted(waiting[:, axis], "right")
            cell = cell * strips.shape[1] + found
        return Points(cell, waiting[:, :inputs], *waiting[:, inputs:].T)


def _united(ours: Floats, theirs: Floats) -> Floats:
    """The support of two stores' rows together."""
    grains = [int(each[GRAIN]) for each in (ours, theirs) if each[LEAST] <= each[GREATEST]]
    grain = math.gcd(*grains) if all(grains) else 0
    return np.array([min(ours[LEAST], theirs[LEAST]), max(ours[GREATEST], theirs[GREATEST]), grain])


@compiled
def _are_sound(records: Floats, atoms: Floats, support: Floats) -> bool:
    """Whether every number is finite and in range, and the edges in order, as loops assume."""
    sound = abs(support[LEAST]) <= LARGEST >= abs(support[GREATEST])
    sound &= support[GRAIN] == 0 or 1 <= support[GRAIN] <= 2.0**53
    for atom in range(len(atoms)):
        sound &= abs(atoms[atom]) <= LARGEST and (not atom or atoms[atom - 1] < atoms[atom])
    for record in records:
        count = record[COUNT]
        sound &= 0 <= count <= EDGES and count == np.floor(count)
        sound &= 0 <= record[OPEN] < 2.0 ** max(count - 1, 0)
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
