"""Drift alarms on a change in the curve, says where, and keeps quiet otherwise."""

import numpy as np
import pytest
from scipy.signal import lfilter

from estimators import Density, NearestNeighbor, Regression, VaryingCoefficient

UNIT = np.linspace(0, 1, 21)
RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.random(12_000), RNG.random(12_000), RNG.normal(size=12_000)
CHANGE = (np.arange(12_000) >= 9000) & (X > 0.6) & (X < 0.8)


def assert_found(drift, difference, tolerance=0.3):
    assert drift.alarm
    assert (drift.low, drift.high) == pytest.approx((0.6, 0.8), abs=0.07)
    assert drift.difference == pytest.approx(difference, rel=tolerance)


@pytest.mark.parametrize(
    "curve",
    [
        Regression(drift=True),
        Regression(drift=True, half_life=500),
        Regression(drift=True, c=0.2, at=UNIT),
        NearestNeighbor(drift=True),
    ],
)
def test_a_local_shift_is_placed_and_sized_in_the_users_units(curve):
    y = 1e6 + 100 * (np.sin(6 * X) + NOISE - 0.5 * CHANGE)
    y[[5, 11_000]] = 1e15 if curve.snapshot().method == "auto" else 1e6
    curve.update(X[:9000], y[:9000])
    assert not curve.snapshot().drift.alarm
    curve.update(X[9000:], y[9000:])
    drift = curve.snapshot(at=[0.3, 0.7]).drift
    assert_found(drift, -50)
    np.testing.assert_allclose(drift.recent - 1e6, 100 * np.sin([1.8, 4.2]) - [0, 50], atol=25)


@pytest.mark.parametrize("since", [400, 2100])
def test_the_recent_curve_is_of_the_rows_since_the_change(since):
    curve, power = Regression(drift=True), 2000 * np.minimum(2 * X, 1)
    power[-since:] = np.minimum(power[-since:], 1600)
    curve.update(X, power + 50 * NOISE)
    drift = curve.snapshot(at=[0.8]).drift
    assert drift.n == pytest.approx(since, abs=20)
    loss = np.clip(4000 * np.linspace(drift.low, drift.high) - 1600, 0, 400).mean()
    assert (*drift.recent, drift.difference) == pytest.approx((1600, -loss), abs=20)


def test_the_input_and_the_coefficient_are_named():
    surface, model = Regression(drift=True), VaryingCoefficient(drift=True)
    surface.update(np.column_stack([Z, X]), np.sin(6 * X) * Z + NOISE + CHANGE)
    covariate = (Z - Z.mean()) / Z.std()
    model.update(X, covariate, covariate * (X + CHANGE) + NOISE)
    for fitted, names in ((surface, (1, 0)), (model, (0, 1))):
        drift = fitted.snapshot().drift
        assert_found(drift, 1)
        assert (drift.input, drift.coefficient) == names


def test_a_density_reports_the_change_in_a_ranges_share():
    density = Density(drift=True)
    density.update(X[~(CHANGE & (Z < 0.5))])
    assert_found(density.snapshot().drift, 1 / 9 - 0.2)


def test_a_change_in_correlation_alone_is_drift_for_a_density():
    density = Density(drift=True)
    density.update(np.column_stack([X, np.where(np.arange(12_000) < 9000, Z, X)]))
    assert density.snapshot().drift.alarm


def test_tied_values_can_drift():
    hours, late = np.floor(X * 5), np.arange(12_000) >= 11_000
    curve, constant = Regression(drift=True), Density(drift=True)
    curve.update(hours, hours**2 + NOISE + late * (hours == 3))
    constant.update(late * 7.0)
    for fitted, value in ((curve, 3), (constant, 7)):
        drift = fitted.snapshot().drift
        assert (drift.alarm, drift.low, drift.high) == (True, value, value)


def correlated(values):
    return lfilter([np.sqrt(0.19)], [1, -0.9], values)


WALK = correlated(np.random.default_rng(1).normal(size=12_000))
MOVING = X * np.linspace(1, 0.2, 12_000) + np.sin(np.arange(12_000) / 1500)
STEADY = {
    "independent": (X, np.sin(6 * X) + NOISE),
    "correlated": (WALK, np.sin(WALK) + correlated(NOISE)),
    "x moves": (MOVING, np.abs(MOVING) + np.sin(6 * MOVING) + NOISE / 20),
    "x moves, no noise": (MOVING, np.exp(3 * MOVING)),
    "x is time": (np.arange(12_000), np.sin(np.arange(12_000) / 999) + NOISE),
    "noise grows": (X, NOISE * np.where(np.arange(12_000) < 9000, 1, 4)),
    "heavy tails": (X, np.exp(2 * NOISE)),
    "constant": (np.ones(12_000), np.full(12_000, 0.1)),
    "density": (NOISE,),
    "correlated density": (WALK,),
}


@pytest.mark.parametrize("stream", STEADY.values(), ids=STEADY)
def test_no_alarm_while_the_curve_stays(stream):
    fitted = (Density if len(stream) == 1 else Regression)(drift=True)
    for start in range(0, 12_000, 750):
        fitted.update(*(values[start : start + 750] for values in stream))
        assert not fitted.snapshot().drift.alarm


def test_under_a_half_life_a_lasting_change_becomes_the_norm():
    rng, alarms = np.random.default_rng(0), []
    for half_life in (None, 500):
        density = Density(drift=500, half_life=half_life)
        density.update(np.concatenate([rng.normal(size=30_000), rng.normal(1, 1, 10_000)]))
        alarms.append(density.snapshot().drift.alarm)
    assert alarms == [True, False]


@pytest.mark.parametrize("drift", [True, False])
def test_the_alarm_alone_is_the_snapshots(drift):
    curve, y, alarms = Regression(drift=drift), np.sin(6 * X) + NOISE - 0.5 * CHANGE, set()
    assert not curve.alarm()
    for rows in np.split(np.arange(len(X)), [5, *range(200, len(X), 400)]):
        curve.update(X[rows], y[rows])
        state, alarm, found = curve.to_bytes(), curve.alarm(), curve.snapshot().drift
        assert (alarm, curve.to_bytes()) == (bool(found and found.alarm), state)
        alarms.add(alarm)
    assert alarms == {False, drift}
