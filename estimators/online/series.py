"""Add a block of rows at once, for a Gaussian kernel of one input: a fast Gauss transform.

Rows are sorted into bins one bandwidth H wide. Measure a row t and a point D from the middle of a
bin, in units of H, and let the row's own bandwidth be H / sqrt(p). Then

    exp(-p (t - D)^2 / 2) = exp(-D^2 / 2) * exp(-p t^2 / 2) * exp(p t D + (1 - p) D^2 / 2)

and the last factor is a quickly converging series in D. So a bin's rows add up to one polynomial
for each term, and only that is carried to the points.

Only the kernel is cut short, never the powers of t - D beside it. The sums are therefore those of
one weighted least squares problem, and a singular design stays singular.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, fused, inner, section
from estimators.numerics.search import points_within
from estimators.numerics.vectors import LANES, aligned, decay, slight_decay
from estimators.online.layout import FOLDS, PILOT_WIDTH, TermTables
from estimators.online.recursion import GAIN, SHRINK, PlannedRows
from estimators.online.terms import KERNEL, MAIN, MONOMIAL, PILOT, SHORTER, SQUARED, A, B
from estimators.uncertainty import FOLD_ROWS

ORDERS = (20, 16, 8)
"""The length of each kernel's series. A regression divides by its weights, so it needs their
leading digits even 7 bandwidths from all data."""
DENSITY_ORDERS = (12, 12, 8)
LONGER_FROM = (0.01, 0.025)
"""The main series gains four terms for each of these by which a block's p strays from 1."""
FOLD_ORDER = 4
"""Folds only show serial correlation, and need two digits."""
MISMATCH = 0.05
"""The most that p may differ from 1. Other rows are left to be added one by one."""
BIN_ROWS, BIN_POINTS = 4, 750
"""So are those of a bin that does not repay its cost, which is about that of BIN_ROWS rows added
to the points it reaches, and of one row added to BIN_POINTS more."""
RUN = 256
"""Rows that are multiplied together: few enough to stay in the cache."""

_LENGTH, _SHORT_LENGTH = ORDERS[MAIN] + 4 * len(LONGER_FROM) + 2, ORDERS[SQUARED] + 2
"""Of a polynomial, once a local linear fit has multiplied it by (t - D)^2. Only as constants do
they let the loop over points vectorise."""
_SHARPNESS = (1.0, 2.0, PILOT_WIDTH**-2)
"""Each kernel is K to this power."""
_FAR = 40.0
"""Every kernel is 0 at this D. A point that pads a vector may lie far enough out to overflow."""
_PER_FACTORIAL = np.array([1 / math.factorial(n) for n in range(_LENGTH)])
_FOLDS, _FOLD_ROWS = np.uint64(FOLDS), np.uint64(FOLD_ROWS)
_T, _PRECISION, _GAIN, _PILOT, _VALUES = range(5)
"""What is gathered of each row in a run: t, p, its gain, its pilot at D = 0, and its values."""
_FOR_SERIES, _FOR_FACTORS, _FOR_SUMS, _FOR_ROWS = range(4)
"""The rows of the working `room`."""
_D = 3
"""The row of `bells` that follows the three kernels."""

Orders = tuple[int, int, int]


class Bin(NamedTuple):
    middle: float
    h: float
    shrink: float
    """H / c."""


def orders_for(plan: Floats, density: bool) -> Orders:
    """The length of each kernel's series for a block. Unlike bandwidths converge more slowly."""
    shrinks = plan[SHRINK]
    middle = shrinks[len(shrinks) // 2]
    stray = max(shrinks.max() - middle, middle - shrinks.min())
    main, squared, pilot = DENSITY_ORDERS if density else ORDERS
    return main + sum(4 for limit in LONGER_FROM if 2 * stray > limit * middle), squared, pilot


@inner
def _sort(x: Floats, plan: Floats, low: float, high: float, h: float, shrink: float) -> tuple:
    """A counting sort into bins. Return the rows bin by bin, and where each bin ends.

    The first bin is of rows that add nothing, and the second of those that no series can take.
    """
    span = (high - low) / h
    count = int(span) + 1 if span < len(x) else 0
    bins, ends = np.empty(len(x), np.uint32), np.zeros(count + 2, np.uint32)
    per_h, per_shrink = 1 / h, 1 / shrink
    for row in range(len(x)):
        place = (x[row] - low) * per_h
        fits = (place >= 0) & (place < count)
        fits &= abs((plan[SHRINK, row] * per_shrink) ** 2 - 1) <= MISMATCH
        bins[row] = np.int32((place + 2 if fits else 1.0) if plan[GAIN, row] else 0.0)
    for row in range(len(x)):
        ends[bins[row]] += 1
    total = 0
    for each in range(len(ends)):
        ends[each], total = total, total + ends[each]
    order = np.empty(len(x), np.uint32)
    for row in range(len(x)):
        order[ends[bins[row]]] = row
        ends[bins[row]] += 1
    return order, ends


@section
def _matrix(room: Floats, height: int, width: int) -> Floats:
    """A contiguous matrix, as BLAS needs, in room that is used again for each run."""
    return room[: height * width].reshape((height, width))


@borrowing
def _expand(series: Floats, rows: Floats, kernel: int) -> None:
    """For each row, the coefficients of D^n / n! in its gain times its kernel, four at a time."""
    for j in range(rows.shape[1]):
        gain, pilot = rows[_GAIN, j], rows[_PILOT, j]
        main, wide = gain * pilot * pilot, gain * pilot * (1 / PILOT_WIDTH)
        series[0, j] = main if kernel == MAIN else wide if kernel == PILOT else main * main
    sharpness = _SHARPNESS[kernel]
    for n in range(0, len(series) - 1, 4):
        before, last = series[max(n - 1, 0)], series[n]
        first, second, third, fourth = series[n + 1], series[n + 2], series[n + 3], series[n + 4]
        for j in range(rows.shape[1]):
            p = sharpness * rows[_PRECISION, j]
            slope, bend, f0 = p * rows[_T, j], sharpness - p, last[j]
            first[j] = f1 = slope * f0 + n * bend * before[j]
            second[j] = f2 = slope * f1 + (n + 1) * bend * f0
            third[j] = f3 = slope * f2 + (n + 2) * bend * f1
            fourth[j] = slope * f3 + (n + 3) * bend * f2


@inner
def _add_rows(
    polynomials: Floats,
    rows: Floats,
    run: np.ndarray,
    first_row: np.uint64,
    terms: np.ndarray,
    orders: Orders,
    room: Floats,
) -> None:
    """Add each row's series, times t^power * v[a] * v[b], to each term and to its fold's."""
    size, fold_terms = rows.shape[1], (len(polynomials) - len(terms)) // FOLDS
    factors = _matrix(room[_FOR_FACTORS], len(terms), size)
    for kernel in range(3):
        order, count = orders[kernel], 0
        series = _matrix(room[_FOR_SERIES], order + 1, size)
        _expand(series, rows, kernel)
        for term in range(len(terms)):
            if terms[term, KERNEL] == kernel:
                power, a, b = terms[term, MONOMIAL], terms[term, A], terms[term, B]
                for j in range(size):
                    t = rows[_T, j]
                    monomial = 1.0 if power == 0 else t if power == 1 else t * t
                    factors[count, j] = monomial * rows[_VALUES + a, j] * rows[_VALUES + b, j]
                count += 1
        sums = _matrix(room[_FOR_SUMS], count, order)
        np.dot(factors[:count], series[:order].T, sums)
        count = 0
        for term in range(len(terms)):
            if terms[term, KERNEL] == kernel:
                for n in range(order):
                    polynomials[term, n] += sums[count, n]
                count += 1
        for term in range(fold_terms if kernel == MAIN else 0):
            own = polynomials[len(terms) + term * FOLDS :]
            for j in range(len(run)):
                fold, factor = (first_row + run[j]) // _FOLD_ROWS % _FOLDS, factors[term, j]
                for n in range(FOLD_ORDER):
                    own[fold, n] += factor * series[n, j]


@borrowing
def _recentre(
    polynomials: Floats, terms: np.ndarray, count: int, length: int, scale: float
) -> None:
    """Divide by n!, and turn powers of t into powers of (t - D) * scale.

    Each of the first `count` terms has the same number of polynomials, one after another.
    """
    each = len(polynomials) // count
    for term in range(count):
        factor = (1.0, scale, scale * scale)[terms[term, MONOMIAL]]
        for k in range(np.uint64(term * each), np.uint64((term + 1) * each)):
            for n in range(length):
                polynomials[k, n] *= factor * _PER_FACTORIAL[n]
    for step in range(2):
        for term in range(count - 1, 0, -1):
            for k in range(each if terms[term, MONOMIAL] > step else 0):
                own = polynomials[term * each + k]
                lower = polynomials[terms[term, SHORTER] * each + k]
                for n in range(length - 1):
                    own[n + 1] -= scale * lower[n]


@section
def _add_polynomial(sums: Floats, polynomial: Floats, length: int, d: Floats, bell: Floats) -> None:
    for j in range(len(d)):
        total = polynomial[length - 1]
        for n in range(1, length):
            total = total * d[j] + polynomial[length - 1 - n]
        sums[j] += total * bell[j]


@borrowing
def _bells(bells: Floats, axis: Floats, place: Bin, radius: float) -> tuple[int, int]:
    """Each kernel, and then D, at the points near a bin. Return the first and their number."""
    middle, per_h = place.middle, 1 / place.h
    first, last = points_within(axis, middle, radius)
    axis = axis[first : last + (first - last) % LANES]
    for j in range(len(axis)):
        bells[_D, j] = min(max((axis[j] - middle) * per_h, -_FAR), _FAR)
    for j in range(len(axis)):
        pilot = decay(bells[_D, j] ** 2 / 4)
        bells[MAIN, j], bells[SQUARED, j], bells[PILOT, j] = pilot**2, pilot**4, pilot
    return first, len(axis)


@borrowing
def _gather(
    rows: Floats, run: np.ndarray, x: Floats, values: Floats, plan: Floats, place: Bin
) -> None:
    """Describe a run of a bin's rows. Any further columns add nothing."""
    middle, h, shrink = place
    for j in range(len(run)):
        rows[_T, j], rows[_GAIN, j] = x[run[j]], plan[GAIN, run[j]]
        rows[_PRECISION, j] = plan[SHRINK, run[j]]
    for j in range(len(run), rows.shape[1]):
        rows[_T, j], rows[_PRECISION, j], rows[_GAIN, j] = middle, shrink, 0.0
    for a in range(1, len(values)):
        for j in range(len(run)):
            rows[_VALUES + a, j] = values[a, run[j]]
        for j in range(len(run), rows.shape[1]):
            rows[_VALUES + a, j] = 0.0
    per_h = 1 / h
    for j in range(rows.shape[1]):
        t, p = (rows[_T, j] - middle) * per_h, (shrink / rows[_PRECISION, j]) ** 2
        rows[_T, j], rows[_PRECISION, j] = t, p
        rows[_PILOT, j], rows[_VALUES, j] = slight_decay(p * t * t / 4), 1.0


@borrowing
def _add_to_sums(
    sums: Floats, polynomials: Floats, terms: np.ndarray, orders: Orders, bells: Floats, near: tuple
) -> None:
    first, size = near
    for term in range(len(terms)):
        own, d, bell = sums[term, first:], bells[_D, :size], bells[terms[term, KERNEL]]
        if orders[terms[term, KERNEL]] > ORDERS[SQUARED]:
            _add_polynomial(own, polynomials[term], _LENGTH, d, bell)
        else:
            _add_polynomial(own, polynomials[term], _SHORT_LENGTH, d, bell)


@borrowing
def _add_to_folds(folds: Floats, polynomials: Floats, bells: Floats, near: tuple) -> None:
    first, size = near
    for term in range(folds.shape[1]):
        for fold in range(len(folds)):
            sums, own = folds[fold, term, first:], polynomials[term * FOLDS + fold]
            _add_polynomial(sums, own, FOLD_ORDER + 1, bells[_D, :size], bells[MAIN])


@fused
def add_series(
    planned: PlannedRows,
    tables: TermTables,
    sums: Floats,
    folds: Floats,
    fold_axis: Floats,
    first_row: int,
    orders: Orders,
) -> np.ndarray:
    """Add rows to the sums and to the closed folds. Mark the rows that are left out."""
    x, values, plan = planned.x.reshape(len(planned.x)), planned.values, planned.plan
    axis, terms, fold_terms = tables.coordinates[0], tables.terms, folds.shape[1]
    shrink, unit = plan[SHRINK, len(x) // 2], planned.unit[0]
    h = planned.c[0] * shrink
    radius = (tables.reach + 0.5) * h
    order, ends = _sort(x, plan, axis[0] - radius, axis[len(axis) - 1] + radius, h, shrink)
    left, bells = np.zeros(len(x), np.bool_), aligned(4, len(axis))
    room = aligned(4, RUN * (len(terms) + _VALUES + len(values) + _LENGTH))
    for each in range(1, len(ends)):
        members = order[ends[each - 1] : ends[each]]
        low, high = math.inf, -math.inf
        for k in range(len(members)):
            low, high = min(low, x[members[k]]), max(high, x[members[k]])
        place = Bin(low + (high - low) / 2, h, shrink)
        many = len(members) > BIN_ROWS
        first, last = points_within(axis, place.middle, radius) if many else (0, 0)
        if each == 1 or (len(members) - BIN_ROWS) * (last - first) < BIN_POINTS:
            for k in range(len(members)):
                left[members[k]] = True
            continue

        polynomials = np.zeros((len(terms) + FOLDS * fold_terms, _LENGTH))
        for start in range(0, len(members), RUN):
            run = members[start : start + RUN]
            rows = _matrix(room[_FOR_ROWS], _VALUES + len(values), len(run) + -len(run) % LANES)
            _gather(rows, run, x, values, plan, place)
            _add_rows(polynomials, rows, run, np.uint64(first_row), terms, orders, room)
        own, by_fold = polynomials[: len(terms)], polynomials[len(terms) :]
        _recentre(own, terms, len(terms), orders[MAIN] + 2, h / unit)
        _recentre(by_fold, terms, fold_terms, np.int64(FOLD_ORDER + 1), h / unit)
        _add_to_sums(sums, own, terms, orders, bells, _bells(bells, axis, place, radius))
        _add_to_folds(folds, by_fold, bells, _bells(bells, fold_axis, place, radius))
    return left
