"""The one small solver: Cholesky, in place, for the Gram matrix of a local fit.

These functions use the leading `size` rows and columns, and only the lower triangle. The factor of
a leading block is the leading block of the factor, so one factorisation serves every lower degree.
"""

import math

from numba import njit

from estimators.arrays import Floats

SINGULAR = 1e-10
"""A regressor counts as dependent on earlier ones when they explain all but this share of its sum
of squares. Lower gives answers from thinner designs, with fewer correct digits."""


@njit(cache=True, error_model="numpy")
def factor(gram: Floats, size: int, start: int = 0) -> int:
    """Overwrite `gram` with its factor. Return how many leading regressors are independent.

    The system of `size` unknowns is singular if that is less than `size`. Rows before `start` are
    taken to be factored already.
    """
    for row in range(start, size):
        for column in range(row):
            rest = gram[row, column]
            for k in range(column):
                rest -= gram[row, k] * gram[column, k]
            gram[row, column] = rest / gram[column, column]
        pivot = gram[row, row]
        for k in range(row):
            pivot -= gram[row, k] * gram[row, k]
        if not (pivot > SINGULAR * gram[row, row] and 1e-300 < pivot < math.inf):
            return row
        gram[row, row] = math.sqrt(pivot)
    return size


@njit(cache=True, error_model="numpy")
def forward(factored: Floats, size: int, vector: Floats) -> None:
    """The first half of `solve`: overwrite `vector` with the factor's inverse times it."""
    for row in range(size):
        rest = vector[row]
        for k in range(row):
            rest -= factored[row, k] * vector[k]
        vector[row] = rest / factored[row, row]


@njit(cache=True, error_model="numpy")
def solve(factored: Floats, size: int, vector: Floats) -> None:
    """Overwrite the right-hand side `vector` with the solution."""
    forward(factored, size, vector)
    for row in range(size - 1, -1, -1):
        rest = vector[row]
        for k in range(row + 1, size):
            rest -= factored[k, row] * vector[k]
        vector[row] = rest / factored[row, row]
