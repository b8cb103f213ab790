"""Which values of y are atoms."""

import numpy as np

from estimators.arrays import Floats
from estimators.cells.histograms.parts import Points
from estimators.cells.histograms.record import MOST_ATOMS
from estimators.cells.store import FADED

FEWEST_TIES = 3
STANDOUT = 4
"""A new atom recurs this many times as often as the commonest value that there is no room for, and
FEWEST_TIES more. So a few levels are all atoms, and values that are only rounded are none."""


def choose_atoms(old: Points, rows: Points) -> Floats:
    """The heaviest of the old atoms and of the values that stand out among the rows, sorted."""
    ordered = np.sort(rows.y)
    values = old.y
    if (ordered[FEWEST_TIES - 1 :] == ordered[: 1 - FEWEST_TIES]).any():
        distinct, ties = np.unique(ordered, return_counts=True)
        usual = np.sort(ties)[-1 - MOST_ATOMS] if len(ties) > MOST_ATOMS else 0
        values = np.append(values, distinct[ties >= FEWEST_TIES + STANDOUT * usual])
    atoms = np.unique(values) if len(values) else values
    if not len(atoms):
        return atoms
    weights = (old.y == atoms[:, None]) @ old.weight + (rows.y == atoms[:, None]) @ rows.weight
    heaviest = np.argsort(weights, kind="stable")[-MOST_ATOMS:]
    faded = FADED * rows.weight.mean() if len(rows.y) else 0.0
    return np.sort(atoms[heaviest[weights[heaviest] >= faded]])
