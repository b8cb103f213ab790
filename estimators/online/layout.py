"""Where the sums are kept, and the tables for adding to them. All follows from the settings."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from estimators import theory
from estimators.arrays import Floats, mesh
from estimators.intake import wrapped
from estimators.numerics.kernels import KERNELS, profile
from estimators.online.terms import Term, monomials_up_to, number_terms
from estimators.settings import EstimatorSettings
from estimators.state import MAX_STATE_BYTES

PILOT_WIDTH = math.sqrt(2)
"""The pilot's bandwidth over K's. At this ratio a Gaussian K is the square of its pilot."""
FOLDS = 8
FOLD_POINTS = 128
"""Where there are blocks, folds are kept at every 2^k-th point, and at least this many. They give
only one mean, in which close neighbours repeat each other."""
BLOCK_POINTS = 256
"""From this many points on, a Gaussian kernel of one input takes its rows in blocks."""
ROWS_PER_POINT = 32
BLOCK_BYTES = 393_216
"""Limits of a block. Longer ones are quicker, and more rows wait for them in the state."""
GRID = {1: 101, 2: 32}
"""Points along each input when `bounds` stands in for `at`."""

LOWER, UPPER, PERIOD = range(3)


class TermTables(NamedTuple):
    """The part of a layout that drives the loops which add rows."""

    coordinates: Floats
    """(inputs, m), sorted by the first input. Sums are stored in this order."""
    support: Floats
    """(3, inputs): LOWER, UPPER and PERIOD."""
    terms: np.ndarray
    """(terms, 5). The first few are also kept by fold, at every `fold_step`-th point."""
    monomials: np.ndarray
    """(monomials, 2): an earlier monomial, and the input that it is multiplied by."""
    fold_step: int
    kernel: int
    reach: float
    """How many bandwidths along the first input an observation reaches."""
    scaled: bool
    density: bool
    has_images: bool
    """Whether mass that passes a bound comes back, reflected or round a circle."""


@dataclass(frozen=True, eq=False)
class SumsLayout:
    """The sums of one estimator, and how to solve them."""

    tables: TermTables
    points: Floats
    """(m, inputs), as the user ordered them."""
    unsort: np.ndarray
    """The stored place of each of `points`."""
    degree: int
    alpha: float
    rows: dict[Term, int]
    """Each term's row in the sums. Folds keep the first `fold_terms`."""
    fold_terms: int
    longest_block: int
    """The most rows that are added together by series, or 0 where all are added one by one."""
    gram: np.ndarray
    """(3, size, size): the term of each entry of each kernel's Gram matrix. Regressors run through
    [1, covariates] for each monomial in turn."""
    moments: np.ndarray
    """(3, size): the terms of the right-hand sides. For `SQUARED`, that of K's sum of y^2."""
    floor: float
    """A point with a smaller sum of K(u) / K(0) has no data nearby."""
    bias_factor: float
    """The bias over the pilot's lead on the estimate."""
    bias_noise: float
    """The variance of that estimate of the bias, over the estimate's own variance."""
    corrected_noise: float
    """The variance of the estimate less its estimated bias, over its own."""

    @property
    def bias_order(self) -> int:
        return 4 if self.degree > 1 else 2


@lru_cache(maxsize=256)
def layout_of(settings: EstimatorSettings) -> SumsLayout:
    """The layout, or a ValueError if the settings cannot be served by sums at points."""
    inputs, density = settings.inputs, settings.is_density
    degree = 0 if density else 1 if settings.degree is None else settings.degree
    if degree > 1 and inputs > 2:
        raise ValueError(f"degree is {degree}, but with {inputs} inputs it must be 0 or 1")
    points = settings.at if settings.at is not None else _grid(settings)
    _check_size(settings, degree, len(points))

    rows, gram, moments, fold_terms = number_terms(inputs, settings.covariates, degree, density)
    place = {m: index for index, m in enumerate(monomials_up_to(inputs, 2 * degree))}
    turned = wrapped(settings, points)
    order = np.argsort(turned[:, 0], kind="stable")
    kernel = KERNELS[settings.kernel]
    gaussian = settings.kernel == "gaussian"
    reach = kernel.reach * PILOT_WIDTH
    if gaussian:
        # A density may drop 2e-11 of the peak, but a regression divides by its weights. With many
        # inputs even the nearest observations are many bandwidths away, so nothing is cut.
        reach = 35.0 if inputs > 2 else 7.0 if density else kernel.reach
    bias_factor = 1 / (PILOT_WIDTH ** (4 if degree > 1 else 2) - 1)
    shared, own = _overlap(settings.kernel) ** inputs, PILOT_WIDTH**-inputs
    bias_noise = bias_factor**2 * (1 - 2 * shared + own)
    longest_block = _longest_block(settings, degree, len(points))
    terms = [(k, place[m], a, b, rows[k, m[:-1], a, b]) for k, m, a, b in rows]
    tables = TermTables(
        coordinates=np.ascontiguousarray(turned[order].T),
        support=np.array([settings.lower, settings.upper, settings.period]),
        terms=np.array(terms, np.uint32),
        monomials=np.array([(place[m[:-1]], m[-1] if m else 0) for m in place], np.uint32),
        fold_step=2 ** int(math.log2(len(points) / FOLD_POINTS)) if longest_block else 1,
        kernel=kernel.code,
        reach=reach,
        scaled=settings.scaled,
        density=density,
        has_images=density and settings.confined,
    )
    return SumsLayout(
        tables=tables,
        points=points,
        unsort=np.argsort(order),
        degree=degree,
        alpha=theory.optimal_alpha(inputs) if settings.alpha is None else settings.alpha,
        rows=rows,
        fold_terms=fold_terms,
        longest_block=longest_block,
        gram=np.array(gram, np.uint32),
        moments=np.array(moments, np.uint32),
        floor=math.exp(-(7**2) / 2) if gaussian and inputs <= 2 else 1e-130,
        bias_factor=bias_factor,
        bias_noise=bias_noise,
        corrected_noise=1 + 2 * bias_factor * (1 - shared) + bias_noise,
    )


def _longest_block(settings: EstimatorSettings, degree: int, points: int) -> int:
    plain = settings.kernel == "gaussian" and settings.inputs == 1 and degree <= 1
    comes_back = settings.period[0] or (settings.is_density and settings.confined)
    if not plain or comes_back or settings.scaled or settings.beta or points < BLOCK_POINTS:
        return 0
    return min(ROWS_PER_POINT * points, BLOCK_BYTES // (8 * (3 + settings.covariates)))


def _grid(settings: EstimatorSettings) -> Floats:
    inputs = settings.inputs
    if inputs > 2:
        raise ValueError(
            f"at is needed with {inputs} inputs: set at to the points to estimate at, shaped "
            f"(m, {inputs}), such as a few dozen typical rows"
        )
    if not np.isfinite([settings.lower, settings.upper]).all():
        raise ValueError(
            "c needs its points in advance: set at to the points to estimate at, or set bounds to "
            "(low, high), or leave c out to have everything chosen from the data"
        )
    axes = zip(settings.lower, settings.upper, settings.period, strict=True)
    return mesh([np.linspace(a, b, GRID[inputs], endpoint=not period) for a, b, period in axes])


def _check_size(settings: EstimatorSettings, degree: int, points: int) -> None:
    inputs, width = settings.inputs, settings.covariates + 1
    size = math.comb(inputs + degree, degree) * width
    terms = 3 * math.comb(inputs + 2 * degree, 2 * degree) * math.comb(width + 1, 2) + FOLDS * size
    if not settings.is_density:
        terms += 2 * size + 1 + FOLDS
    beside = 8 * (inputs + width + 1) * (2 * settings.drift + 300) + 4096
    beside += BLOCK_BYTES if _longest_block(settings, degree, points) else 0
    fit = (MAX_STATE_BYTES - beside) // (8 * (terms + inputs + width))
    if points > fit or size > 256:
        raise ValueError(
            f"at has {points:,} points of {terms:,} sums each, and a state of "
            f"{MAX_STATE_BYTES / 1e6:g} MB with up to 256 regressors has room for "
            f"{max(fit, 0) * (size <= 256):,}; give fewer points, inputs or covariates, a "
            "lower degree, or a shorter drift window"
        )


@lru_cache
def _overlap(kernel: str) -> float:
    """The integral of K times the pilot, over that of K^2."""
    code, places = KERNELS[kernel].code, np.linspace(0.0, 8.0, 401)[:-1] + 0.01
    own = np.array([profile.py_func(code, u) for u in places])
    pilot = np.array([profile.py_func(code, u / PILOT_WIDTH) for u in places]) / PILOT_WIDTH
    return float(own @ pilot / (own @ own))
