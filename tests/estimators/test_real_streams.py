"""Streams that look faulty and are not, and the reverse."""

import time
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from estimators import NearestNeighbor, Regression

N = 20_000


@pytest.fixture
def noise():
    return np.random.default_rng(1).standard_normal(N)


X = np.random.default_rng(0).random(N)


def test_a_narrow_region_of_large_responses_is_part_of_the_curve(noise):
    curve = Regression()
    curve.update(X, 1000 * (X > 0.98) + 0.05 * noise)
    assert curve.snapshot().set_aside == 0
    assert curve.predict([0.99]) == pytest.approx(1000, rel=0.05)


@pytest.mark.parametrize(("value", "counts"), [(5000, True), (-9999, False), (1e15, False)])
def test_recurring_timeouts_count_and_recurring_sentinels_do_not(noise, value, counts):
    y = 1 + 0.1 * noise
    y[::100] = value
    curve = Regression()
    curve.update(X, y)
    assert curve.snapshot().set_aside == (0 if counts else N // 100)
    assert curve.predict([0.5]) == pytest.approx(y.mean() if counts else 1, rel=0.3)


@pytest.mark.parametrize("levels", [[0, 1], [1, 2, 7], list(range(10))])
def test_neighbours_keep_a_few_distinct_inputs_apart(noise, levels):
    x = np.resize(np.array(levels, float), N)
    curve = NearestNeighbor()
    curve.update(x, 10 * x**2 + noise)
    np.testing.assert_allclose(curve.predict(levels), 10 * np.square(levels), atol=0.1)


def test_every_spelling_of_a_day_is_the_same_instant_in_any_local_zone(monkeypatch):
    days = pd.date_range("2027-01-01", periods=50)
    curve = Regression()
    curve.update(days, np.arange(50.0))
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        spellings = [date(2027, 1, 11), datetime(2027, 1, 11), days[10], days[10].timestamp()]
        found = curve.predict(spellings)
    time.tzset()
    np.testing.assert_allclose(found, 10, atol=1e-6)
