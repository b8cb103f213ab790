"""Add a run of rows to the sums at the points that each of them reaches.

For each row, `plan` holds h_i / c and the gain w_i / h_i^p, `windows` the points it reaches, and
`values` the vector [1, covariates, y]. Inner loops run over neighbouring points with unsigned
indexes, which lets the compiler vectorise them.
"""

import numpy as np
from numba import njit

from estimators.arrays import Floats
from estimators.kernels import GAUSSIAN, profile
from estimators.points.layout import MAIN, PILOT, PILOT_WIDTH, SQUARED

TILE_POINTS = 1024
LANES = 8
"""Windows on a tile are widened to a multiple of this, which leaves no point to a scalar loop."""
STRIDE = TILE_POINTS + 3 * LANES
"""The row length of a tile. As a constant, it proves to the compiler that rows do not overlap."""

compiled = njit(cache=True, error_model="numpy", fastmath={"contract"})
inlined = njit(cache=True, error_model="numpy", fastmath={"contract"}, inline="always")


@inlined
def _decay(t: float) -> float:
    """exp(-t) to 9 digits for t from 0 to 300, and 0 beyond, in arithmetic that vectorises."""
    r = -min(t, 300.0) / 1024
    e = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880)))
    e = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * e)))))
    for _ in range(10):
        e *= e
    return e if t < 300.0 else 0.0


@inlined
def _near_pilot(u: float) -> float:
    """exp(-u^2 / 4) in fewer steps: to 9 digits for |u| < 6, falling to 6 at 10, and 0 beyond."""
    r = u * u / 1024
    e = 1 - r * (1 - r * (1 / 2 - r * (1 / 6 - r * (1 / 24 - r * (1 / 120 - r * (1 / 720))))))
    for _ in range(8):
        e *= e
    return e if r < 100 / 1024 else 0.0


@compiled
def spread_on_tile(
    tile: Floats,
    x: Floats,
    values: Floats,
    plan: Floats,
    windows: np.ndarray,
    c: float,
    unit: float,
    density: bool,
) -> None:
    """`spread` in one pass, for the Gaussian density and local linear fit of one input.

    `tile` is flat: a row of the points, then a row for each term in the layout's order.
    """
    per_unit = 1 / unit
    for row in range(len(x)):
        first, last = windows[row, 0], windows[row, 1]
        if last > first:
            first -= first % LANES
            last += -last % LANES
        here, y, h, gain = x[row, 0], values[row, 1], c * plan[row, 0], plan[row, 1]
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


@compiled
def _folded(code: int, d: float, h: float, x: float, low: float, high: float, turn: float) -> float:
    """A density's kernel with the mass that it folds back: around a circle, or off the bounds."""
    total = profile(code, d / h)
    if not turn:
        total += profile(code, (d + 2 * (low - x)) / h) + profile(code, (d + 2 * (high - x)) / h)
        return total
    for turns in range(1, int(min(10 * h / turn + 0.5, 50.0)) + 1):
        total += profile(code, (d + turns * turn) / h) + profile(code, (d - turns * turn) / h)
    return total


@compiled
def spread(
    sums: Floats,
    x: Floats,
    values: Floats,
    plan: Floats,
    windows: np.ndarray,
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
    inputs, points = coordinates.shape
    kernels, distances = np.empty((3, points)), np.empty((inputs, points))
    powers, gains = np.empty((len(monomials), points)), np.empty(3)
    pilot_gain = PILOT_WIDTH**-inputs
    for row in range(len(x)):
        start, stop = np.uint64(windows[row, 0]), np.uint64(windows[row, 1])
        if start == stop:
            continue
        for j in range(start, stop):
            kernels[MAIN, j] = kernels[PILOT, j] = powers[0, j] = 1.0
            kernels[SQUARED, j] = 0.0  # for now, the sum of u^2
        for k in range(inputs):
            h, here, turn = c[k] * plan[row, 0], x[row, k], support[2, k]
            per_h, stretch = 1 / h, 1.0 if scaled else h / unit[k]
            for j in range(start, stop):
                d = here - coordinates[k, j]
                d = d - turn * np.rint(d / turn) if turn else d
                u = min(max(d * per_h, -1e3), 1e3)
                kernels[SQUARED, j] += u * u
                distances[k, j] = u * stretch
            if folded:
                low, high, wide = support[0, k], support[1, k], h * PILOT_WIDTH
                for j in range(start, stop):
                    d = distances[k, j] * (h / stretch)
                    kernels[MAIN, j] *= _folded(code, d, h, here, low, high, turn)
                    kernels[PILOT, j] *= _folded(code, d, wide, here, low, high, turn)
            elif code != GAUSSIAN:
                for j in range(start, stop):
                    u = distances[k, j] / stretch
                    kernels[MAIN, j] *= profile(code, u)
                    kernels[PILOT, j] *= profile(code, u * (1 / PILOT_WIDTH))
        if code == GAUSSIAN and not folded:
            for j in range(start, stop):
                pilot = _decay(kernels[SQUARED, j] / 4)
                kernels[PILOT, j], kernels[MAIN, j] = pilot, pilot * pilot
        for j in range(start, stop):
            kernels[SQUARED, j] = kernels[MAIN, j] * kernels[MAIN, j]

        for power in range(1, len(monomials)):
            parent, k = monomials[power, 0], monomials[power, 1]
            for j in range(start, stop):
                powers[power, j] = powers[parent, j] * distances[k, j]
        gain = plan[row, 1]
        gains[MAIN], gains[SQUARED], gains[PILOT] = gain, gain * gain, gain * pilot_gain
        for term in range(len(terms)):
            which, power = terms[term, 0], terms[term, 1]
            size = gains[which] * values[row, terms[term, 2]] * values[row, terms[term, 3]]
            for j in range(start, stop):
                sums[term, j] += size * kernels[which, j] * powers[power, j]
