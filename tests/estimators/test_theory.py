"""The theory against the numbers the paper prints, and the estimators against the theory."""

import doctest

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import estimators.classes
from benchmarks.paper.mixture import PaperMixture
from estimators import Regression, theory
from estimators.numerics.kernels import KERNELS, profile


def test_relative_efficiency_is_as_printed():
    efficiencies = [theory.relative_efficiency(p) for p in range(1, 200)]
    assert efficiencies[0] == pytest.approx(0.9432, abs=5e-5)
    assert min(efficiencies) == efficiencies[3] == pytest.approx(0.9186, abs=5e-5)


@pytest.mark.parametrize("p", [1, 2, 4, 10])
def test_the_optimal_c_minimises_each_error(p):
    def best(error, **options):
        found = minimize_scalar(
            lambda c: np.log(error(1e4, c, 2, 3, p, **options)), bounds=(0.1, 9)
        )
        return found.x, np.exp(found.fun)

    (online, worse), (offline, better) = best(theory.amse), best(theory.amse, online=False)
    assert online == pytest.approx(theory.optimal_c(2, 3, p), rel=1e-4)
    assert online / offline == pytest.approx(theory.bandwidth_ratio(p), rel=1e-4)
    assert better / worse == pytest.approx(theory.relative_efficiency(p))
    assert best(theory.asymptotic_cmse) == pytest.approx((online, worse * (p + 4) / p), rel=1e-4)


def test_the_asymptotic_errors_are_the_limits_of_the_exact_ones():
    mixture, n = PaperMixture(1), 10**13
    constants = mixture.curvature(), theory.roughness()
    assert theory.amse(n, 1, *constants) == pytest.approx(mixture.mise(n, 1, 0.2), 0.01, 0)
    assert theory.asymptotic_cmse(n, 1, *constants) == pytest.approx(
        mixture.cmise(n, 1, 0.2), 0.02, 0
    )


@pytest.mark.parametrize("kernel", KERNELS.values())
def test_kernels_have_unit_mass_and_variance(kernel):
    u = np.linspace(-kernel.reach, kernel.reach, 4001)
    heights = kernel.peak * np.array([profile.py_func(kernel.code, value) for value in u])
    moments = [np.trapezoid(heights * factor, u) for factor in (1, u * u, heights)]
    assert moments == pytest.approx([1, 1, kernel.roughness], abs=1e-5)


def test_only_scaled_regressors_have_the_design_bias_of_lemma_9():
    x, at = np.random.default_rng(0).exponential(size=400_000), np.linspace(1.5, 3, 16)
    scaled, default = Regression(c=0.5, at=at, scaled=True), Regression(c=0.5, at=at)
    for curve in (scaled, default):
        curve.update(x, x)
    lemma = -(0.5**2 * 0.2**2) * len(x) ** -0.4 / (0.6 * 0.8**2)
    assert np.mean(scaled.predict(at) - at) == pytest.approx(lemma, rel=0.25)
    assert np.abs(default.predict(at) - at).max() < 1e-11


def test_the_examples_in_docstrings():
    results = doctest.testmod(estimators.classes)
    assert results.attempted
    assert not results.failed
