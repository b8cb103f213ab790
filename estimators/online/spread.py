"""Add a run of rows to the sums at the points that each of them reaches.

A `Run` is the number of its first row, then x, `values` and `plan`, and then for each of its rows
the window of points that it reaches, widened to whole vectors.

Inner loops run over neighbouring points with unsigned indexes, which lets the compiler
vectorise them.
"""

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import inner, section
from estimators.numerics.kernels import GAUSSIAN, compact_profile
from estimators.numerics.vectors import LANES, aligned, decay
from estimators.online.layout import MAIN, PILOT, PILOT_WIDTH, SQUARED
from estimators.online.plan import GAIN, SHRINK

TILE_POINTS = 1024
STRIDE = TILE_POINTS + 3 * LANES
"""The row length of a tile. As a constant, it proves to the compiler that rows do not overlap."""
IMAGE_REACH = 10 * PILOT_WIDTH
"""Mass is folded back from up to this many bandwidths away, and this many turns of a circle."""
MOST_TURNS = 50

Run = tuple[int, Floats, Floats, Floats, np.ndarray]


@inner
def _near_pilot(u: float) -> float:
    """exp(-u^2 / 4) in fewer steps: to 9 digits for |u| < 6, falling to 6 at 10, and 0 beyond."""
    r = u * u / 1024
    e = 1 - r * (1 - r * (1 / 2 - r * (1 / 6 - r * (1 / 24 - r * (1 / 120 - r * (1 / 720))))))
    for _ in range(8):
        e *= e
    return e if r < 100 / 1024 else 0.0


@inner
def spread_on_tile(
    tile: Floats,
    run: Run,
    c: float,
    unit: float,
    density: bool,
) -> None:
    """`spread` in one pass, for the Gaussian density and local linear fit of one input.

    `tile` is flat: a row of the points, then a row for each term in the layout's order.
    """
    start, x, values, plan, windows = run
    per_unit = 1 / unit
    for place in range(len(windows)):
        row, first, last = np.uint64(start + place), windows[place, 0], windows[place, 1]
        here, y, h, gain = x[row, 0], values[-1, row], c * plan[SHRINK, row], plan[GAIN, row]
        per_h, wide = 1 / h, gain * (1 / PILOT_WIDTH)
        if density:
            for j in range(np.uint64(first), np.uint64(last)):
                pilot = _near_pilot((here - tile[j]) * per_h)
                k = gain * pilot * pilot
                tile[j + np.uint64(STRIDE)] += k
                tile[j + np.uint64(2 * STRIDE)] += k * k
                tile[j + np.uint64(3 * STRIDE)] += wide * pilot
            continue
        for j in range(np.uint64(first), np.uint64(last)):
            gap = here - tile[j]
            pilot, d = _near_pilot(gap * per_h), gap * per_unit
            k, w = gain * pilot * pilot, wide * pilot
            kd, wd = k * d, w * d
            tile[j + np.uint64(STRIDE)] += k
            tile[j + np.uint64(2 * STRIDE)] += kd
            tile[j + np.uint64(3 * STRIDE)] += k * y
            tile[j + np.uint64(4 * STRIDE)] += kd * d
            tile[j + np.uint64(5 * STRIDE)] += k * k
            tile[j + np.uint64(6 * STRIDE)] += k * kd
            tile[j + np.uint64(7 * STRIDE)] += kd * kd
            tile[j + np.uint64(8 * STRIDE)] += w
            tile[j + np.uint64(9 * STRIDE)] += wd
            tile[j + np.uint64(10 * STRIDE)] += wd * d
            tile[j + np.uint64(11 * STRIDE)] += kd * y
            tile[j + np.uint64(12 * STRIDE)] += k * (y * y)
            tile[j + np.uint64(13 * STRIDE)] += w * y
            tile[j + np.uint64(14 * STRIDE)] += wd * y


@section
def _profiles(code: int, u: float) -> tuple[float, float]:
    """K(u) / K(0), and the same for the pilot."""
    if code == GAUSSIAN:
        pilot = decay(u * u / 4)
        return pilot * pilot, pilot
    return compact_profile(code, u), compact_profile(code, u * (1 / PILOT_WIDTH))


@inner
def _find_images(images: Floats, x: float, h: float, low: float, high: float, turn: float) -> int:
    """Where a density folds a row's mass back from, in bandwidths from the row: around a circle,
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
def spread(
    sums: Floats,
    run: Run,
    c: Floats,
    unit: Floats,
    coordinates: Floats,
    support: Floats,
    monomials: np.ndarray,
    terms: np.ndarray,
    code: int,
    scaled: bool,
    folded: bool,
) -> None:
    """Add kernel * monomial * v[a] * v[b] to every term, for the product kernel."""
    first_row, x, values, plan, windows = run
    inputs, points = coordinates.shape
    spare, gains = aligned(5 + inputs + len(monomials), points), np.empty(3)
    kernels, shapes, distances, powers = spare[:3], spare[3:5], spare[5:], spare[5 + inputs :]
    pilot_gain, images = PILOT_WIDTH**-inputs, np.empty(1 + 2 * MOST_TURNS)
    for place in range(len(windows)):
        row, first, last = np.uint64(first_row + place), windows[place, 0], windows[place, 1]
        if first == last:
            continue
        start, stop = np.uint64(first), np.uint64(min(last, points))
        for j in range(start, stop):
            kernels[MAIN, j] = kernels[PILOT, j] = powers[0, j] = 1.0
            kernels[SQUARED, j] = 0.0  # for now, the sum of u^2
        for k in range(inputs):
            h, here, turn = c[k] * plan[SHRINK, row], x[row, k], support[2, k]
            per_h, stretch = 1 / h, 1.0 if scaled else h / unit[k]
            for j in range(start, stop):
                d = here - coordinates[k, j]
                d = d - turn * np.rint(d / turn) if turn else d
                u = min(max(d * per_h, -1e3), 1e3)
                kernels[SQUARED, j] += u * u
                distances[k, j] = u * stretch
            per_stretch = 1 / stretch
            if folded:
                count = _find_images(images, here, h, support[0, k], support[1, k], turn)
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
        if code == GAUSSIAN and not folded:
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
            which, power = terms[term, 0], terms[term, 1]
            factor = gains[which] * values[terms[term, 2], row] * values[terms[term, 3], row]
            for j in range(start, stop):
                sums[term, j] += factor * kernels[which, j] * powers[power, j]
