"""Which sums are kept at which points. All of it follows from the settings.

Write v = [1, covariates, y] and d = x - g for an observation and a point g. Each stored term is

    the sum over observations of  kernel(d) * monomial(d) * v[a] * v[b]

for one of three kernels: K itself, for the estimate; its square, for the variance; and a wider
pilot, whose estimate differs from K's by a known multiple of the bias.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

from estimators import theory
from estimators.arrays import Floats
from estimators.intake import wrapped
from estimators.numerics.kernels import KERNELS, profile
from estimators.settings import Settings
from estimators.state import MAX_STATE_BYTES

MAIN, SQUARED, PILOT = range(3)
PILOT_WIDTH = math.sqrt(2)
"""The pilot's bandwidth over K's. At this ratio a Gaussian K is the square of its pilot."""
FOLDS = 8
FOLD_ROWS = 128
"""Runs of this many rows go to the folds in turn; their spread shows serial correlation."""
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

Term = tuple[int, tuple[int, ...], int, int]
"""The kernel, the monomial as the inputs it multiplies, and a <= b."""


@dataclass(frozen=True, eq=False)
class Layout:
    """The tables that drive the one accumulator and the solve."""

    points: Floats
    """(m, inputs), as the user ordered them."""
    coordinates: Floats
    """(inputs, m), sorted by the first input. Sums are stored in this order."""
    unsort: np.ndarray
    """The stored place of each of `points`."""
    degree: int
    alpha: float
    rows: dict[Term, int]
    terms: np.ndarray
    """(terms, 5): kernel, monomial, a, b, and the earlier term whose monomial is one input shorter.
    The first `fold_terms` are also kept by fold, at every `fold_step`-th point."""
    fold_terms: int
    fold_step: int
    longest_block: int
    """The most rows that are added together by series, or 0 where all are added one by one."""
    monomials: np.ndarray
    """(monomials, 2): an earlier monomial, and the input that it is multiplied by."""
    gram: np.ndarray
    """(3, size, size): the term of each entry of each kernel's Gram matrix. Regressors run through
    [1, covariates] for each monomial in turn."""
    moments: np.ndarray
    """(3, size): the terms of the right-hand sides. For `SQUARED`, that of K's sum of y^2."""
    support: Floats
    """(3, inputs): the lower ends, the upper ends and the periods."""
    reach: float
    """How many bandwidths along the first input an observation reaches."""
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
def layout_of(settings: Settings) -> Layout:
    """The layout, or a ValueError if the settings cannot be served by sums at points."""
    inputs, density = settings.inputs, settings.kind == "density"
    degree = 0 if density else 1 if settings.degree is None else settings.degree
    if degree > 1 and inputs > 2:
        raise ValueError(f"degree is {degree}, but with {inputs} inputs it must be 0 or 1")
    points = settings.at if settings.at is not None else _grid(settings)
    _check_size(settings, degree, len(points))

    powers = [
        m for d in range(2 * degree + 1) for m in combinations_with_replacement(range(inputs), d)
    ]
    response = settings.covariates + 1
    regressors = [(m, a) for m in powers if len(m) <= degree for a in range(response)]
    rows: dict[Term, int] = {}

    def row(
        kernel: int, left: tuple[tuple[int, ...], int], right: tuple[tuple[int, ...], int]
    ) -> int:
        (m, a), (n, b) = left, right
        return rows.setdefault((kernel, tuple(sorted(m + n)), min(a, b), max(a, b)), len(rows))

    one, y = ((), 0), ((), response)
    for other in regressors if density else [*regressors, y]:
        row(MAIN, one, other)
    fold_terms = len(rows)
    gram = [[[row(k, r, s) for s in regressors] for r in regressors] for k in range(3)]
    moments = [
        [row(MAIN, y, y) if k == SQUARED else row(k, r, y) for r in regressors if not density]
        for k in range(3)
    ]

    place = {m: index for index, m in enumerate(powers)}
    stored = _wrapped_order(settings, points)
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
    return Layout(
        points=points,
        coordinates=np.ascontiguousarray(stored[0].T),
        unsort=stored[1],
        degree=degree,
        alpha=theory.optimal_alpha(inputs) if settings.alpha is None else settings.alpha,
        rows=rows,
        terms=np.array(
            [(k, place[m], a, b, rows[k, m[:-1], a, b]) for k, m, a, b in rows], np.uint32
        ),
        fold_terms=fold_terms,
        fold_step=2 ** int(math.log2(len(points) / FOLD_POINTS)) if longest_block else 1,
        longest_block=longest_block,
        monomials=np.array([(place[m[:-1]], m[-1] if m else 0) for m in powers], np.uint32),
        gram=np.array(gram, np.uint32),
        moments=np.array(moments, np.uint32),
        support=np.array([settings.lower, settings.upper, settings.period]),
        reach=reach,
        floor=math.exp(-(7**2) / 2) if gaussian and inputs <= 2 else 1e-130,
        bias_factor=bias_factor,
        bias_noise=bias_noise,
        corrected_noise=1 + 2 * bias_factor * (1 - shared) + bias_noise,
    )


def _longest_block(settings: Settings, degree: int, points: int) -> int:
    plain = settings.kernel == "gaussian" and settings.inputs == 1 and degree <= 1
    folded = settings.period[0] or (settings.kind == "density" and settings.confined)
    if not plain or folded or settings.scaled or settings.beta or points < BLOCK_POINTS:
        return 0
    return min(ROWS_PER_POINT * points, BLOCK_BYTES // (8 * (3 + settings.covariates)))


def _wrapped_order(settings: Settings, points: Floats) -> tuple[Floats, np.ndarray]:
    points = wrapped(settings, points)
    order = np.argsort(points[:, 0], kind="stable")
    return points[order], np.argsort(order)


def _grid(settings: Settings) -> Floats:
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
    axes = [
        np.linspace(low, high, GRID[inputs], endpoint=not period)
        for low, high, period in zip(settings.lower, settings.upper, settings.period, strict=True)
    ]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, inputs)


def _check_size(settings: Settings, degree: int, points: int) -> None:
    inputs, width = settings.inputs, settings.covariates + 1
    size = math.comb(inputs + degree, degree) * width
    terms = 3 * math.comb(inputs + 2 * degree, 2 * degree) * math.comb(width + 1, 2) + FOLDS * size
    if settings.kind != "density":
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
