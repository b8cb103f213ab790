"""Cholesky's method, in place, for the Gram matrix of a local fit.

The solver uses the leading `size` rows and columns, and only the lower triangle. The factor of
a leading block is the leading block of the factor, so one factorisation serves every lower degree.
The factor's diagonal is kept as reciprocals.
"""

import math

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, inlined

SINGULAR = 1e-10
"""A regressor counts as dependent on earlier ones when they explain all but this share of its sum
of squares. Lower gives answers from thinner designs, with fewer correct digits."""


@borrowing
def factor(gram: Floats, size: int) -> bool:
    """Overwrite `gram` with its factor, and say whether the regressors are independent.

    A dependent one gets 0 on the diagonal, and so no coefficient.
    """
    independent = True
    for row in range(size):
        pivot = gram[row, row]
        for column in range(row):
            rest = gram[row, column]
            for k in range(column):
                rest -= gram[row, k] * gram[column, k]
            gram[row, column] = rest = rest * gram[column, column]
            pivot -= rest * rest
        sound = (pivot > SINGULAR * gram[row, row]) & (pivot > 1e-300) & (pivot < math.inf)
        gram[row, row] = 1.0 / math.sqrt(pivot) if sound else 0.0
        independent &= sound
    return independent


@inlined
def solve(factored: Floats, size: int, vector: Floats) -> None:
    """Overwrite the right-hand side `vector` with the solution."""
    for row in range(size):
        rest = vector[row]
        for k in range(row):
            rest -= factored[row, k] * vector[k]
        vector[row] = rest * factored[row, row]
    for row in range(size - 1, -1, -1):
        rest = vector[row]
        for k in range(row + 1, size):
            rest -= factored[k, row] * vector[k]
        vector[row] = rest * factored[row, row]
