"""Small linear algebra: dot products, and Cholesky, in place, for the Gram matrix of a local fit.

The solver uses the leading `size` rows and columns, and only the lower triangle. The factor of
a leading block is the leading block of the factor, so one factorisation serves every lower degree.
The factor's diagonal is kept as reciprocals.
"""

import math

from estimators.arrays import Floats
from estimators.numerics.compiling import compiled, inlined

SINGULAR = 1e-10
"""A regressor counts as dependent on earlier ones when they explain all but this share of its sum
of squares. Lower gives answers from thinner designs, with fewer correct digits."""


@inlined
def factor_dropping(gram: Floats, size: int) -> None:
    """Overwrite `gram` with its factor. A dependent regressor gets 0 on the diagonal, and so no
    coefficient."""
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


@compiled
def factor(gram: Floats, size: int) -> int:
    """Overwrite `gram` with its factor. Return how many leading regressors are independent.

    The system of `size` unknowns is singular if that is less than `size`.
    """
    factor_dropping(gram, size)
    for row in range(size):
        if not gram[row, row]:
            return row
    return size


@inlined
def forward(factored: Floats, size: int, vector: Floats) -> None:
    """The first half of `solve`: overwrite `vector` with the factor's inverse times it."""
    for row in range(size):
        rest = vector[row]
        for k in range(row):
            rest -= factored[row, k] * vector[k]
        vector[row] = rest * factored[row, row]


@inlined
def solve(factored: Floats, size: int, vector: Floats) -> None:
    """Overwrite the right-hand side `vector` with the solution."""
    forward(factored, size, vector)
    for row in range(size - 1, -1, -1):
        rest = vector[row]
        for k in range(row + 1, size):
            rest -= factored[k, row] * vector[k]
        vector[row] = rest * factored[row, row]


@inlined
def dot(first: Floats, second: Floats) -> float:
    """The sum of products of two arrays, over the length of the first."""
    a = b = c = d = 0.0  # Four sums, so that one addition need not wait for the last.
    whole = len(first) // 4 * 4
    for k in range(0, whole, 4):
        a, b = a + first[k] * second[k], b + first[k + 1] * second[k + 1]
        c, d = c + first[k + 2] * second[k + 2], d + first[k + 3] * second[k + 3]
    for k in range(whole, len(first)):
        a += first[k] * second[k]
    return (a + b) + (c + d)
