"""Products with a matrix that has a few entries in each row, such as B-splines at some points.

Several curves, such as varying coefficients, may share its columns. Then unknown number
`curves * column + curve` belongs to that curve, and a product is for one curve or one pair.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uintp

from estimators.arrays import Floats, Integers
from estimators.numerics.compiling import borrowing, inlined
from estimators.numerics.splines.banded import USUAL

TERMS = USUAL + 1

FIRST: Any = np.intp(0)
ONE: Any = np.intp(1)
"""For passing to a compiled function, which numba would compile once more for a plain 0 or 1."""


class Sparse(NamedTuple):
    """n rows with k entries each. A column may come twice in a row, and then its values add."""

    columns: Integers
    values: Floats


@borrowing
def times(rows: Sparse, unknowns: Floats, curves: int, curve: int, result: Floats) -> None:
    """result = B u."""
    columns, values = rows
    for row in range(len(columns)):
        total = 0.0
        for a in range(columns.shape[1] - 1, -1, -1):
            total += (
                values[row, uintp(a)] * unknowns[uintp(columns[row, uintp(a)] * curves + curve)]
            )
        result[row] = total


@borrowing
def add_transposed(rows: Sparse, data: Floats, curves: int, curve: int, result: Floats) -> None:
    """result += B^T data."""
    columns, values = rows
    for row in range(len(columns)):
        for a in range(columns.shape[1]):
            result[uintp(columns[row, a] * curves + curve)] += values[row, a] * data[row]


@borrowing
def add_gram(rows: Sparse, weights: Floats, curves: int, i: int, j: int, band: Floats) -> None:
    """Add B^T diag(weights) B to the block of a band matrix that joins curves i and j."""
    for row in range(len(weights)):
        if rows.columns.shape[1] == TERMS:
            _add_square(rows, row, TERMS, weights[row], curves, i, j, band)
        elif rows.columns.shape[1] == USUAL:
            _add_square(rows, row, USUAL, weights[row], curves, i, j, band)
        else:
            _add_square(rows, row, rows.columns.shape[1], weights[row], curves, i, j, band)


@inlined
def _add_square(
    rows: Sparse, row: int, terms: int, weight: float, curves: int, i: int, j: int, band: Floats
) -> None:
    columns, values = rows
    for a in range(terms):
        own, scaled = columns[uintp(row), a] * curves + i, weight * values[uintp(row), a]
        for b in range(terms):
            entry = band.shape[1] // 2 + columns[uintp(row), b] * curves + j - own
            band[uintp(own), uintp(entry)] += scaled * values[uintp(row), b]


@borrowing
def quadratic(rows: Sparse, band: Floats, curves: int, i: int, j: int, result: Floats) -> None:
    """result = the diagonal of B M B^T, for the block M of a band matrix that joins i and j."""
    for row in range(len(result)):
        if rows.columns.shape[1] == TERMS:
            result[row] = _form(rows, row, TERMS, band, curves, i, j)
        else:
            result[row] = _form(rows, row, rows.columns.shape[1], band, curves, i, j)


@inlined
def _form(rows: Sparse, row: int, terms: int, band: Floats, curves: int, i: int, j: int) -> float:
    (columns, values), total = rows, 0.0
    for a in range(terms):
        own, part = columns[uintp(row), a] * curves + i, 0.0
        for b in range(a if i == j else terms):
            entry = band.shape[1] // 2 + columns[uintp(row), b] * curves + j - own
            part += band[uintp(own), uintp(entry)] * values[uintp(row), b]
        if i == j:  # The block is symmetric.
            part = 2 * part + band[uintp(own), uintp(band.shape[1] // 2)] * values[uintp(row), a]
        total += part * values[uintp(row), a]
    return total
