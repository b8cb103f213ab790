"""Add planned rows one by one to the sums at the points that they reach, and keep the folds.

Rows go in runs that share a fold. A run's `reached` has a line for each of its rows: the first of
its points and the one past the last, widened to whole vectors.

Inner loops run over neighbouring points with unsigned indexes, which lets the compiler
vectorise them.
"""

import math

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.numerics.compiling import borrowing, fused, inner, section
from estimators.numerics.kernels import GAUSSIAN, compact_profile
from estimators.numerics.search import points_within
from estimators.numerics.vectors import LANES, aligned, decay, near_bell
from estimators.online.layout import LOWER, PERIOD, PILOT_WIDTH, UPPER, TermTables
from estimators.online.recursion import FOLD, GAIN, SHRINK, PlannedRows
from estimators.online.terms import KERNEL, MAIN, MONOMIAL, PILOT, SQUARED, A, B, number_terms
from estimators.uncertainty import FOLD_ROWS

WORTH_A_COPY = 16
"""This many rows work on a copy of the sums in which no vector straddles two cache lines."""
TILE_POINTS = 1024
STRIDE = TILE_POINTS + 3 * LANES
"""The row length of a tile. As a constant, it proves to the compiler that rows do not overlap."""
IMAGE_REACH = 10 * PILOT_WIDTH
"""Mass comes back from up to this many bandwidths away, and this many turns of a circle."""
MOST_TURNS = 50


def _tile_rows(kernel: int, degree: int, terms: list[tuple[int, int, int]]) -> list[np.uint64]:
    """Where terms start in a tile. Each is given as its power of d, then a and b."""
    rows = number_terms(inputs=1, covariates=0, degree=degree, density=not degree)[0]
    return [np.uint64(STRIDE * (1 + rows[kernel, (0,) * power, a, b])) for power, a, b in terms]


# Each name spells a product: K is the kernel, W the wider pilot, D the distance and Y the response.
_GRAM, _RIGHT = [(0, 0, 0), (1, 0, 0), (2, 0, 0)], [(0, 0, 1), (1, 0, 1)]
_K, _KD, _KDD, _KY, _KDY, _KYY = _tile_rows(MAIN, 1, [*_GRAM, *_RIGHT, (0, 1, 1)])
_KK, _KKD, _KKDD = _tile_rows(SQUARED, 1, _GRAM)
_W, _WD, _WDD, _WY, _WDY = _tile_rows(PILOT, 1, [*_GRAM, *_RIGHT])
_DENSITY_K, _DENSITY_KK, _DENSITY_W = (_tile_rows(k, 0, _GRAM[:1])[0] for k in range(3))


@fused
def accumulate(
    planned: tuple, fields: tuple, stored: Floats, folds: Floats, fold: int, last_fold: int
) -> None:
    """Add rows to the `stored` sums. `fold` is open at the start, and `last_fold` at the end."""
    rows, tables = PlannedRows(*planned), TermTables(*fields)  # They come `unnamed`.
    x, plan, axis = rows.x, rows.plan, tables.coordinates[0]
    inputs, points = tables.coordinates.shape
    circular, reached = tables.support[PERIOD, 0] > 0, np.empty((FOLD_ROWS, 2), np.int64)
    reach = math.inf if circular else tables.reach * rows.c[0]
    plain = tables.kernel == GAUSSIAN and not (tables.has_images or circular or tables.scaled)
    one_line = len(rows.values) == 2 and len(tables.monomials) == 3
    tiled = plain and inputs == 1 and points <= TILE_POINTS and (tables.density or one_line)
    copied = tiled or len(x) >= WORTH_A_COPY
    tile = aligned((len(stored) + 1) * copied, STRIDE if tiled else points)
    sums = tile[1:] if copied else stored
    if copied:
        _copy(tables.coordinates[:1], tile)
        _copy(stored, sums)

    start = 0
    while start < len(x):
        _turn_fold(sums, folds, tables.fold_step, fold, int(plan[FOLD, start]))
        fold, size = int(plan[FOLD, start]), 0
        while size < min(FOLD_ROWS, len(x) - start) and plan[FOLD, start + size] == fold:
            row = np.uint64(start + size)
            first, last = points_within(axis, x[row, 0], reach * plan[SHRINK, row])
            reaches = first < last and plan[GAIN, row] > 0
            reached[size, 0] = (first - first % LANES) * reaches
            reached[size, 1] = (last + -last % LANES) * reaches
            size += 1
        if tiled:
            _add_on_tile(tile.reshape(-1), rows, start, reached[:size], tables.density)
        else:
            _add_run(sums, rows, start, reached[:size], tables)
        start += size
    _turn_fold(sums, folds, tables.fold_step, fold, last_fold)
    if copied:
        _copy(sums, stored)


@borrowing
def _copy(source: Floats, target: Floats) -> None:
    """Copy between rows of two lengths, and fill the last vector of the target with zeros."""
    points = min(source.shape[1], target.shape[1])
    for term in range(len(source)):
        for point in range(points):
            target[term, point] = source[term, point]
        for point in range(points, min(points + LANES, target.shape[1])):
            target[term, point] = 0.0


@borrowing
def _turn_fold(sums: Floats, folds: Floats, step: int, closing: int, opening: int) -> None:
    """Close a fold and open another. The open one is stored less the total, so rows skip it."""
    for term in range(folds.shape[1] if closing != opening else 0):
        for point in range(np.uint64(folds.shape[2])):
            total = sums[term, point * np.uint64(step)]
            folds[closing, term, point] += total
            folds[opening, term, point] -= total


@borrowing
def _add_on_tile(
    tile: Floats, rows: PlannedRows, start: int, reached: Integers, density: bool
) -> None:
    """`_add_run` in one pass, for the Gaussian density and local linear fit of one input.

    `tile` is flat: a row of the points, then a row for each term.
    """
    x, values, plan, c, per_unit = rows.x, rows.values, rows.plan, rows.c[0], 1 / rows.unit[0]
    for place in range(len(reached)):
        row, first, last = np.uint64(start + place), reached[place, 0], reached[place, 1]
        here, y, h, gain = x[row, 0], values[-1, row], c * plan[SHRINK, row], plan[GAIN, row]
        per_h, wide = 1 / h, gain * (1 / PILOT_WIDTH)
        if density:
            for j in range(np.uint64(first), np.uint64(last)):
                pilot = near_bell((here - tile[j]) * per_h)
                k = gain * pilot * pilot
                tile[j + _DENSITY_K] += k
                tile[j + _DENSITY_KK] += k * k
                tile[j + _DENSITY_W] += wide * pilot
            continue
        for j in range(np.uint64(first), np.uint64(last)):
            gap = here - tile[j]
            pilot, d = near_bell(gap * per_h), gap * per_unit
            k, w = gain * pilot * pilot, wide * pilot
            kd, wd = k * d, w * d
            tile[j + _K] += k
            tile[j + _KD] += kd
            tile[j + _KY] += k * y
            tile[j + _KDD] += kd * d
            tile[j + _KK] += k * k
            tile[j + _KKD] += k * kd
            tile[j + _KKDD] += kd * kd
            tile[j + _W] += w
            tile[j + _WD] += wd
            tile[j + _WDD] += wd * d
            tile[j + _KDY] += kd * y
            tile[j + _KYY] += k * (y * y)
            tile[j + _WY] += w * y
            tile[j + _WDY] += wd * y


@section
def _profiles(code: int, u: float) -> tuple[float, float]:
    """K(u) / K(0), and the same for the pilot."""
    if code == GAUSSIAN:
        pilot = decay(u * u / 4)
        return pilot * pilot, pilot
    return compact_profile(code, u), compact_profile(code, u * (1 / PILOT_WIDTH))


@inner
def _find_images(images: Floats, x: float, h: float, low: float, high: float, turn: float) -> int:
    """Where a row's mass comes back from in a density, in bandwidths from the row: round a circle,
    or off the bounds. Return how many such places matter, the row's own included."""
    images[0], count = 0.0, 1
    if turn:
        for turns in range(1, int(min(IMAGE_REACH * h / turn + 0.5, MOST_TURNS)) + 1):
            images[count], images[count + 1] = turns * turn / h, -turns * turn / h
            count += 2
        return count
    for bound in (low, high):
        if abs(bound - x) < IMAGE_REACH * h:
            images[count] = 2 * (bound - x) / h
            count += 1
    return count


@inner
def _add_run(
    sums: Floats, rows: PlannedRows, first_row: int, reached: Integers, tables: TermTables
) -> None:
    """Add kernel * monomial * v[a] * v[b] to every term, for the product kernel."""
    x, values, plan, c, unit = rows
    coordinates, support, terms = tables.coordinates, tables.support, tables.terms
    (inputs, points), monomials, code = coordinates.shape, tables.monomials, tables.kernel
    scratch, gains = aligned(3 + 2 + inputs + len(monomials), points), np.empty(3)
    kernels, shapes, distances = scratch[:3], scratch[3:5], scratch[5:]
    powers = distances[inputs:]
    pilot_gain, images = PILOT_WIDTH**-inputs, np.empty(1 + 2 * MOST_TURNS)
    for place in range(len(reached)):
        row, first, last = np.uint64(first_row + place), reached[place, 0], reached[place, 1]
        if first == last:
            continue
        start, stop = np.uint64(first), np.uint64(min(last, points))
        for j in range(start, stop):
            kernels[MAIN, j] = kernels[PILOT, j] = powers[0, j] = 1.0
            kernels[SQUARED, j] = 0.0  # for now, the sum of u^2
        for k in range(inputs):
            h, here, turn = c[k] * plan[SHRINK, row], x[row, k], support[PERIOD, k]
            per_h, stretch = 1 / h, 1.0 if tables.scaled else h / unit[k]
            for j in range(start, stop):
                d = here - coordinates[k, j]
                d = d - turn * np.rint(d / turn) if turn else d
                u = min(max(d * per_h, -1e3), 1e3)
                kernels[SQUARED, j] += u * u
                distances[k, j] = u * stretch
            per_stretch = 1 / stretch
            if tables.has_images:
                count = _find_images(images, here, h, support[LOWER, k], support[UPPER, k], turn)
                for j in range(start, stop):
                    shapes[0, j] = shapes[1, j] = 0.0
                for image in range(count):
                    offset = images[image]
                    for j in range(start, stop):
                        main, pilot = _profiles(code, distances[k, j] * per_stretch + offset)
                        shapes[0, j] += main
                        shapes[1, j] += pilot
                for j in range(start, stop):
                    kernels[MAIN, j] *= shapes[0, j]
                    kernels[PILOT, j] *= shapes[1, j]
            elif code != GAUSSIAN:
                for j in range(start, stop):
                    u = distances[k, j] * per_stretch
                    kernels[MAIN, j] *= compact_profile(code, u)
                    kernels[PILOT, j] *= compact_profile(code, u * (1 / PILOT_WIDTH))
        if code == GAUSSIAN and not tables.has_images:
            for j in range(start, stop):
                pilot = decay(kernels[SQUARED, j] / 4)
                kernels[PILOT, j], kernels[MAIN, j] = pilot, pilot * pilot
        for j in range(start, stop):
            kernels[SQUARED, j] = kernels[MAIN, j] * kernels[MAIN, j]

        for power in range(1, len(monomials)):
            parent, k = monomials[power, 0], monomials[power, 1]
            for j in range(start, stop):
                powers[power, j] = powers[parent, j] * distances[k, j]
        gain = plan[GAIN, row]
        gains[MAIN], gains[SQUARED], gains[PILOT] = gain, gain * gain, gain * pilot_gain
        for term in range(len(terms)):
            which, power = terms[term, KERNEL], terms[term, MONOMIAL]
            factor = gains[which] * values[terms[term, A], row] * values[terms[term, B], row]
            for j in range(start, stop):
                sums[term, j] += factor * kernels[which, j] * powers[power, j]
