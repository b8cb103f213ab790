"""Symmetric band matrices. Entry (i, j) of one with half-width b is stored at [i, b + j - i].

Indexes in inner loops are unsigned, since numba checks a signed one for wrapping round.
"""

import math
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy import uintp

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, inlined, inner

RIDGE = 1e-14
"""This share is added to the diagonal, so that rounding cannot make a pivot negative."""
USUAL: Any = np.intp(3)
"""The half-width for one cubic spline. Loops that are called with a constant width unroll."""
WIDE = 16
"""From this half-width on, a row is made from the others, this many entries at a time."""


@inner
def factor(matrix: Floats) -> float:
    """Overwrite the upper half with L^T and 1 / D of L D L^T. Return the log determinant."""
    size, half = len(matrix), matrix.shape[1] // 2
    for i in range(size):
        matrix[i, uintp(half)] *= 1 + RIDGE
    if half >= WIDE:
        _factor_wide(matrix)
    for i in range(size if half < WIDE else 0):
        reciprocal, reach = 1 / max(matrix[i, uintp(half)], 1e-100), min(half, size - 1 - i)
        if half == reach == USUAL:
            _eliminate(matrix, i, USUAL, USUAL, reciprocal)
        else:
            _eliminate(matrix, i, half, reach, reciprocal)
    return -log_product(matrix, half, half + 1)


@borrowing
def log_product(values: Floats, start: int, stop: int) -> float:
    """Of all the entries in a range of columns."""
    total, product = 0.0, 1.0
    for row in range(len(values)):
        for column in range(start, stop):
            product *= values[row, uintp(column)]
            if not 1e-150 < product < 1e150:
                total, product = total + math.log(product), 1.0
    return total + math.log(product)


@cast(Any, intrinsic)
def _combine(_: Any, flat: Any, start: Any, step: Any, by: Any, sums: Any) -> Any:
    """sums[j] = the sum over k of by[k] flat[start + k step + j], for each j below WIDE.

    Written as one vector, the sums stay in registers, which is twice as fast as numba's loops.
    """

    def build(context: Any, code: Any, signature: Any, args: Any) -> None:
        array = context.make_array(signature.args[0])
        flat, by, sums = (array(context, code, args[k]) for k in (0, 3, 4))
        vector, firsts = ir.VectorType(ir.DoubleType(), WIDE), ir.VectorType(ir.IntType(32), WIDE)
        total, fuse = cgutils.alloca_once_value(code, vector(None)), ["contract"]
        with cgutils.for_range(code, by.nitems) as loop:
            first = code.gep(flat.data, [code.add(args[1], code.mul(loop.index, args[2]))])
            row = code.load(code.bitcast(first, vector.as_pointer()), align=8)
            one = code.load(code.gep(by.data, [loop.index]))
            each = code.insert_element(vector(None), one, cgutils.int32_t(0))
            product = code.fmul(code.shuffle_vector(each, each, firsts(None)), row, flags=fuse)
            code.store(code.fadd(code.load(total), product, flags=fuse), total)
        code.store(code.load(total), code.bitcast(sums.data, vector.as_pointer()), align=8)

    return types.void(flat, start, step, by, sums), build


@inner
def _factor_wide(matrix: Floats) -> None:
    (size, width), half, flat = matrix.shape, matrix.shape[1] // 2, matrix.reshape(matrix.size)
    pivots, by, sums = np.empty(size), np.empty(half), np.empty(half + WIDE)
    for i in range(size):
        for entry in range(WIDE):  # What `_combine` finds past the end of the row above.
            matrix[i, entry] = 0.0
        for k in range(min(half, i)):
            by[k] = matrix[uintp(i - k - 1), uintp(half + k + 1)] * pivots[uintp(i - k - 1)]
        above = (i - 1) * width + half + 1
        for j in range(0, half + 1, WIDE):
            _combine(flat, above + j, 1 - width, by[: min(half - j, i)], sums[j:])
        pivots[i] = pivot = max(matrix[i, half] - sums[0], 1e-100)
        for j in range(half + 1):
            matrix[i, uintp(half + j)] = (matrix[i, uintp(half + j)] - sums[j]) * (1 / pivot)
        matrix[i, half] = 1 / pivot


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


@inner
def invert(factored: Floats, inverse: Floats) -> None:
    """Write the part of the inverse that lies within the band, by Takahashi's recurrence."""
    (size, width), half = factored.shape, factored.shape[1] // 2
    flat, sums = inverse.reshape(inverse.size), np.empty(half + WIDE)
    for done in range(size):
        i, reach = size - 1 - done, min(half, done)
        for j in range(0, reach if half >= WIDE else 0, WIDE):
            by = factored[i, half + 1 : half + 1 + reach]
            _combine(flat, (i + 1) * width + half + j, width - 1, by, sums[j:])
        if half == reach == USUAL:
            _invert_row(factored, inverse, i, USUAL, USUAL, sums)
        else:
            _invert_row(factored, inverse, i, half, reach, sums)


@inlined
def _invert_row(ldl: Floats, inverse: Floats, i: int, half: int, reach: int, sums: Floats) -> None:
    """A wide row comes with its `sums` over the rows below."""
    row, diagonal, one = uintp(i), uintp(half), uintp(1)
    for entry in range(uintp(2 * half + 1 if min(i, reach) < half else 0)):
        inverse[row, entry] = 0.0
    own = ldl[row, diagonal]
    for j in range(one, uintp(reach + 1)):
        total = sums[j - one] if half >= WIDE else 0.0
        for k in range(one, uintp(reach + 1 if half < WIDE else 1)):
            total += ldl[row, diagonal + k] * inverse[row + k, diagonal + j - k]
        inverse[row, diagonal + j] = inverse[row + j, diagonal - j] = -total
        own += ldl[row, diagonal + j] * total
    inverse[row, diagonal] = own
