"""The step to which y is rounded, if it is: counts, whole milliseconds, tenths of a degree.

Each such row is spread at random over its step. The quantiles of the spread rows are smooth in x,
and when they are rounded again they are exactly those of the rows themselves.
"""

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import formula

PARTS = 1e6
"""A grain is a whole number of millionths, so that rounding to it gives a decimal's own float."""
FEWEST_ROWS = 50
"""It takes this many rows to show a grain, with each value among them twice on average."""


@formula
def is_off(y: float, grain: float) -> bool:
    """Whether y, or each y, is no multiple of a positive grain."""
    steps = y * (PARTS / grain)
    return np.abs(steps - np.rint(steps)) > 1e-15 * np.abs(steps)


@formula
def spreading(number: float, grain: float) -> float:
    """What is added to the y of the row with this number. The golden ratio spreads it evenly."""
    turns = number * 0.6180339887498949
    return (turns - np.rint(turns)) * (grain / PARTS)


def grain_of(y: Floats, before: float) -> float:
    """The grain as it was, if these rows keep to it; or else their own; or 0."""
    if before and not is_off(y, before).any():
        return before
    if len(y) < FEWEST_ROWS or is_off(y, 1.0).any() or np.abs(y).max() * PARTS > 2**53:
        return 0.0
    values = np.unique(np.rint(y * PARTS).astype(np.int64))
    return float(np.gcd.reduce(values)) if 2 < len(values) <= len(y) / 2 else 0.0


def rounded_to(grain: float, y: Floats) -> Floats:
    return np.rint(y * (PARTS / grain)) * grain / PARTS + 0.0
