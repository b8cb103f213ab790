"""Nearest neighbours against the formulas on exact ranks."""

import numpy as np
import pytest
from scipy import stats

from estimators import NearestNeighbor, from_bytes

N = 20_000
H = 0.25 * N**-0.2


def sample(order="shuffled"):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=N)
    x = {"shuffled": x, "sorted": np.sort(x), "tied": np.ceil(10 * x) / 10}[order]
    return x, 3 + np.sin(np.log(x)) + rng.normal(0, 0.5, N)


def fitted(x, y, **settings):
    estimator = NearestNeighbor(**settings)
    estimator.update(x, y)
    return estimator


def naive(x, y, points, degree):
    """Tied rows share their mean y, and each takes its own rank."""
    values, group, counts = np.unique(x, return_inverse=True, return_counts=True)
    in_order = np.repeat(np.bincount(group, y) / counts, counts)
    estimates = []
    for centre in np.interp(points, values, (counts.cumsum() - counts / 2) / N):
        offsets = (np.arange(N) + 0.5) / N - centre
        kernel = stats.norm.pdf(offsets, scale=H)
        if degree:
            estimates.append(np.polyfit(offsets, in_order, degree, w=np.sqrt(kernel))[-1])
        else:
            estimates.append(np.mean(kernel * in_order))
    return estimates


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("order", ["shuffled", "sorted", "tied"])
def test_streaming_equals_the_batch_estimator(order, degree):
    x, y = sample(order)
    points = np.quantile(x, np.linspace(0, 0.999, 15), method="nearest")
    estimator = fitted(x, y, c=0.25, degree=degree)
    np.testing.assert_allclose(estimator.predict(points), naive(x, y, points, degree), atol=0.01)
    assert estimator.snapshot().bandwidth == pytest.approx([H])


def test_two_inputs_use_coordinate_wise_ranks_and_the_accumulated_gram_matrix():
    rng = np.random.default_rng(0)
    x = np.exp(rng.normal(size=(N, 2)) @ [[1, 0.5], [0, 1]])
    y = np.sin(np.log(x)).sum(axis=1) + rng.normal(0, 0.3, N)
    ranks, expected = (stats.rankdata(x, axis=0) - 0.5) / N, []
    for centre in ranks[:10]:
        root = np.exp(-np.sum(((ranks - centre) / [0.06, 0.1]) ** 2, axis=1) / 4)
        regressors = np.column_stack([np.ones(N), ranks - centre]) * root[:, None]
        expected.append(np.linalg.lstsq(regressors, y * root)[0][0])
    estimate = fitted(x, y, c=[0.06, 0.1], alpha=0).predict(x[:10])
    np.testing.assert_allclose(estimate, expected, atol=0.01)


def test_medpi_shifts_with_y_and_yang_stute_halves_at_the_boundary():
    x, y = sample("tied")
    points = [0.1, 1.0, 5.0]
    shift = fitted(x, y + 100, c=0.25).predict(points) - fitted(x, y, c=0.25).predict(points)
    np.testing.assert_allclose(shift, 100, rtol=1e-12)
    x, level = sample()[0], np.full(N, 8.0)
    assert fitted(x, level, c=0.25, degree=0).predict([x.min()]) == pytest.approx(4, abs=0.01)
    assert fitted(x, level, c=0.25).predict([x.min()]) == pytest.approx(8)


@pytest.mark.parametrize("settings", [{}, {"c": 0.25}])
def test_the_slope_is_in_units_of_x(settings):
    x, _ = sample()
    points = np.array([0.5, 1.0, 2.0])
    slope = fitted(x, np.log(x), **settings).predict(points, derivative=1)
    np.testing.assert_allclose(slope, 1 / points, rtol=0.08)


def test_the_estimated_mse_sees_the_bias_of_a_wide_kernel():
    x, y = sample()
    snapshot = from_bytes(fitted(x, y, c=1.5).to_bytes()).snapshot()
    measured = np.mean((fitted(x, y, c=1.5).predict(x[:500]) - 3 - np.sin(np.log(x[:500]))) ** 2)
    assert 0.5 < snapshot.mse / measured < 2


def test_settings_that_cannot_be_honoured_are_refused():
    with pytest.raises(ValueError, match="one or two inputs"):
        fitted(np.ones((4, 3)), np.ones(4))
    with pytest.raises(ValueError, match="give c"):
        NearestNeighbor(alpha=0.3)
