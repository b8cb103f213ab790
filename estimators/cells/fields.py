"""Where each number lives in a cell.

A row's values are z = (inputs, covariates, y); a density has only inputs. A cell has its WEIGHT,
its WEIGHT2 (the sum of squared weights), the MEAN of z, the lower triangle of z's scatter about
that mean, and for each fold but the last its weight and its sums of the covariates and y. Inputs
are measured from their strip's LOW and the rest from an early median, so offsets cost no digits.
"""

from estimators.numerics.compiling import offset

WEIGHT, WEIGHT2, MEAN = range(3)
FOLDS = 5
"""More folds measure serial correlation more steadily, and leave bytes for fewer cells."""


@offset
def scatter_at(values: int, a: int, b: int) -> int:
    """Where entry (a, b) of the scatter lies in a cell, for b <= a."""
    return MEAN + values + a * (a + 1) // 2 + b


@offset
def fold_at(inputs: int, values: int, fold: int) -> int:
    """Where a fold's weight lies, before its sums. The last fold would lie at the cell's end."""
    past_scatter = scatter_at(values, values, 0)
    return past_scatter + fold * (1 + values - inputs)
