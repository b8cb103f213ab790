"""The distribution function of one input, straight from the cells and with no smoothing."""

import numpy as np

from estimators.arrays import Floats
from estimators.compiling import compiled


@compiled
def distribution_knots(
    low: Floats, mean: Floats, high: Floats, weight: Floats, weight2: Floats
) -> Floats:
    """Values and probabilities, (2, knots), between which the distribution function is linear.

    Where each cell is one value this is the sample quantile that numpy and R give by default. In a
    wider cell the first and last rows are at its ends, and a knot between them keeps its mean.
    """
    knots = np.empty((2, 3 * len(low)))
    below = 0.0
    for cell in range(len(low)):
        row = min(weight2[cell] / weight[cell], weight[cell])
        inner = weight[cell] - row
        below += row / 2 if cell else 0.0
        middle, left = mean[cell], 0.5
        if high[cell] > low[cell] and inner > 0:
            # Each end row has half of its weight in the gap beside it.
            ends = (low[cell] - middle) + (high[cell] - middle)
            middle = min(max(middle - ends * row / 2 / inner, low[cell]), high[cell])
            left = (high[cell] - middle) / (high[cell] - low[cell])
        k = 3 * cell
        knots[0, k], knots[0, k + 1], knots[0, k + 2] = low[cell], middle, high[cell]
        knots[1, k], knots[1, k + 1], knots[1, k + 2] = below, below + left * inner, below + inner
        below += inner + row / 2
    total = knots[1, -1]
    for k in range(knots.shape[1]):
        knots[1, k] = knots[1, k] / total if total > 0 else k / (knots.shape[1] - 1)
    return knots
