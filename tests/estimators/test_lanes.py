"""Each operation on lanes against numpy's on arrays."""

import math

import numpy as np
import pytest
from numba import njit

from estimators import lanes
from estimators.lanes import LANES, load, store


@njit(error_model="numpy")
def elementwise(a, b, results):
    for start in range(0, len(a), LANES):
        x, y = load(a, start), load(b, start)
        store(results[0], start, (x + 1) * y - x / y)
        store(results[1], start, math.sqrt(abs(x)) ** 0.3 + np.rint(y))
        store(results[2], start, math.exp(x))
        store(results[3], start, lanes.where((x < y) & ~(x >= 0) | (y == 2), x, 7.0))
        store(results[4], start, min(x, y))
        store(results[5], start, max(y, x))


@njit
def across(values, places, limit):
    x = load(values, 0)
    space = lanes.as_lanes(np.zeros((2, LANES)))
    space[1] = lanes.pick(x, load(places, 0)) + lanes.registers(3)[2]
    store(places, 0, space[1] + space[0])
    mask = x > limit
    ends = lanes.some(mask), lanes.first_true(mask), lanes.false_at_end(mask)
    return lanes.total_of(x), lanes.least_of(x), lanes.counting(10)[3], ends


@pytest.mark.parametrize("count", [0, 1, 8, 1003])
def test_arithmetic_is_that_of_each_lane_and_stays_within_the_arrays(count):
    rng = np.random.default_rng(count)
    a, b = rng.uniform(-700, 700, count), rng.integers(1, 4, (count, 3)).astype(float)[:, 1]
    a[5:6] = np.nan
    space = np.full((6, count + LANES), -1.0)
    elementwise(a, b, space[:, :count])

    expected = [
        (a + 1) * b - a / b,
        np.abs(a) ** 0.15 + b,
        np.exp(a),
        np.where((a < b) & ~(a >= 0) | (b == 2), a, 7.0),
        np.minimum(a, b),
        np.fmax(b, a),
    ]
    np.testing.assert_allclose(space[:, :count], expected, rtol=1e-12)
    assert np.all(space[:, count:] == -1)


@pytest.mark.parametrize(("limit", "ends"), [(4.0, (True, 2, 3)), (9.0, (False, LANES, LANES))])
def test_operations_across_lanes_take_what_is_past_the_end_for_zero(limit, ends):
    values, places = np.array([3.0, 1, 8, 2, 5, 4, 99])[:-1], np.array([7.0, 0, 0, 2, 5, 1, 3, 4])
    assert across(values, places, limit) == (23, 0, 13, ends)
    assert places.tolist() == [0, 3, 3, 8, 4, 1, 2, 5]
