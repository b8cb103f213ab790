"""Symmetric band matrices. Entry (i, j) of one with half-width b is stored at [i, b + j - i].

Indexes in inner loops are unsigned, since numba checks a signed one for wrapping round.
"""

import math
from typing import Any

import numpy as np
from numpy import uintp

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, inlined

RIDGE = 1e-14
"""This share is added to the diagonal, so that rounding cannot make a pivot negative."""
USUAL: Any = np.intp(3)
"""The half-width for one cubic spline. Loops that are called with a constant width unroll."""


@borrowing
def factor(matrix: Floats) -> float:
    """Overwrite the upper half with L^T and 1 / D of L D L^T. Return the log determinant."""
    size, half = len(matrix), matrix.shape[1] // 2
    for i in range(size):
        matrix[i, uintp(half)] *= 1 + RIDGE
    log_determinant, product = 0.0, 1.0
    for i in range(size):
        pivot, reach = max(matrix[i, uintp(half)], 1e-100), min(half, size - 1 - i)
        if half == reach == USUAL:
            _eliminate(matrix, i, USUAL, USUAL, 1 / pivot)
        else:
            _eliminate(matrix, i, half, reach, 1 / pivot)
        product *= pivot
        if not 1e-150 < product < 1e150:
            log_determinant, product = log_determinant + math.log(product), 1.0
    return log_determinant + math.log(product)


@inlined
def _eliminate(matrix: Floats, i: int, half: int, reach: int, reciprocal: float) -> None:
    row, diagonal = uintp(i), uintp(half)
    for k in range(uintp(1), uintp(reach + 1)):
        multiple = matrix[row, diagonal + k] * reciprocal
        for j in range(uintp(reach + 1) - k):
            matrix[row + k, diagonal + j] -= multiple * matrix[row, diagonal + k + j]
        matrix[row, diagonal + k] = multiple
    matrix[row, diagonal] = reciprocal


@borrowing
def solve(factored: Floats, vector: Floats) -> None:
    """Overwrite a right-hand side with the solution."""
    size, half = len(factored), factored.shape[1] // 2
    for i in range(size):
        value = vector[i]
        for k in range(min(half, i), 0, -1):
            value -= factored[uintp(i - k), uintp(half + k)] * vector[uintp(i - k)]
        vector[i] = value
    for i in range(size - 1, -1, -1):
        value = vector[uintp(i)] * factored[uintp(i), uintp(half)]
        for k in range(min(half, size - 1 - i), 0, -1):
            value -= factored[uintp(i), uintp(half + k)] * vector[uintp(i + k)]
        vector[uintp(i)] = value


@borrowing
def invert(factored: Floats, inverse: Floats) -> None:
    """Write the part of the inverse that lies within the band, by Takahashi's recurrence."""
    size, half = len(factored), factored.shape[1] // 2
    for done in range(size):
        if half == USUAL <= done:
            _invert_row(factored, inverse, size - 1 - done, USUAL, USUAL)
        else:
            _invert_row(factored, inverse, size - 1 - done, half, min(half, done))


@inlined
def _invert_row(factored: Floats, inverse: Floats, i: int, half: int, reach: int) -> None:
    row, diagonal, one = uintp(i), uintp(half), uintp(1)
    for entry in range(uintp(2 * half + 1)):
        inverse[row, entry] = 0.0
    for k in range(one, uintp(reach + 1)):
        multiple = factored[row, diagonal + k]
        for j in range(one, uintp(reach + 1)):
            inverse[row, diagonal + j] -= multiple * inverse[row + k, diagonal + j - k]
    own = factored[row, diagonal]
    for k in range(one, uintp(reach + 1)):
        inverse[row + k, diagonal - k] = inverse[row, diagonal + k]
        own -= factored[row, diagonal + k] * inverse[row, diagonal + k]
    inverse[row, diagonal] = own
