"""Histograms on their way to new cells, while the strips are being chosen afresh."""

from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.cells.histograms.record import ATOMS, MOST_ATOMS
from estimators.cells.pour import SHARE, SHIFT, SOURCE, TARGET

Columns = TypeVar("Columns", bound=Any)


class Parts(NamedTuple):
    """Each part is a share of an old cell, and lies within one new cell."""

    cell: Integers
    """The new cell, counted through the flattened table."""
    share: Floats
    centre: Floats
    """(parts, inputs): where its rows lie on average."""
    low: Floats
    """(parts, inputs): what the old cell measured its rows from."""
    record: Floats
    """(parts, RECORD_SIZE): the old cell's."""
    atoms: Floats
    """(parts, MOST_ATOMS): the values of that record's atoms."""

    def moved(self, moves: Floats, axis: int) -> Self:
        """After the cells that hold them were poured along an input."""
        first = moves[:, SOURCE].searchsorted(self.cell)
        counts = moves[:, SOURCE].searchsorted(self.cell, "right") - first
        own = np.arange(len(counts)).repeat(counts)
        moves = moves[np.arange(len(own)) + (first + counts - counts.cumsum())[own]]
        parts = chosen(self, own)
        parts.centre[:, axis] += moves[:, SHIFT]
        cell = moves[:, TARGET].astype(np.int64)
        return parts._replace(cell=cell, share=parts.share * moves[:, SHARE])

    def atom_points(self) -> "Points":
        """The parts' atoms, each as one row."""
        weights = self.record[:, ATOMS : ATOMS + MOST_ATOMS]
        part, atom = weights.nonzero()
        return Points(
            self.cell[part],
            self.centre[part],
            self.atoms[part, atom],
            weights[part, atom] * self.share[part],
            np.full(len(part), -1.0),
        )


class Points(NamedTuple):
    """Rows that are in no histogram yet."""

    cell: Integers
    x: Floats
    y: Floats
    weight: Floats
    number: Floats
    """In the stream. It is -1 for rows that were counted in their folds before."""


def chosen(columns: Columns, index: Integers) -> Columns:
    """Some of the parts or points, as copies."""
    return columns._make(column.take(index, axis=0) for column in columns)


def by_cell(*lots: Columns) -> Columns:
    """Parts or points together, in the order of their cells."""
    whole = lots[0]._make(map(np.concatenate, zip(*lots, strict=True))) if lots[1:] else lots[0]
    return chosen(whole, whole.cell.argsort(kind="stable"))
