"""Search every range of each input, and several spans of "recent", for the largest difference."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import uintp

from estimators.arrays import Floats
from estimators.drift.residuals import Leaves, leaves_of, residuals, sorted_order
from estimators.method import Observations
from estimators.numerics.compiling import borrowing, compiled
from estimators.numerics.vectors import dot, sum_of
from estimators.settings import EstimatorSettings
from estimators.snapshot import Drift

ALARM = 3.0
"""The score that raises the alarm: a chance of 1 in 1,000 on a steady stream."""
BINS = 32
"""Ranges start and end at this many quantiles."""
SPANS = (1, 3, 9)
"""The latest rows are the window over each of these: a long span finds a small change, and a short
one finds a large change sooner."""
INDEPENDENT_RANGES = 200
"""How many independent tests the overlapping ranges amount to, set so that on steady streams a
score of s or more has a chance of at most 10^-s. benchmarks/drift checks it."""
CLIP = 2.5
"""A residual counts for at most this many standard deviations, so outliers raise no alarm."""
LAGS = 128
"""The longest lag of serial correlation that is allowed for."""
LEAST_MARKS = 4
"""A range is tested only if its squared marks add up to more than this: a few recent rows."""
SHORTEST_CHANGE = 16
"""The fewest rows that a change is taken to have lasted."""
FAR_TAIL = 30
"""Beyond this z the chance is taken from the normal tail's asymptote, since erfc underflows."""

# What is added up in each bin: the score and its square; the squared mark, of all rows and of the
# consecutive ones; and the numerator and denominator of the difference in y.
SCORE, SCORE2, MARKS, ORDERED_MARKS, SHIFT, SHIFT_MARKS, SUMS = range(7)


class Candidate(NamedTuple):
    """A difference of `z` standard errors over the bins `first` to `last`."""

    z: float
    first: int
    last: int
    difference: float
    input: int
    size: int
    """How many rows count as the latest."""
    coefficient: int = 0


@compiled
def autocorrelation(series: Floats) -> Floats:
    """At lags 1, 2, ... while it stands out from noise.

    Drift has the rows in order, so unlike the bands it needs no folds to find their correlation.
    Each is the median over four quarters of the series, so that a change within one of them is not
    mistaken for long memory and excused.
    """
    length = len(series) // 4
    parts, found = np.empty((4, length)), np.zeros(LAGS)
    for part in range(4):
        total, squares = sum_of(series[part * length : (part + 1) * length]), 0.0
        for index in range(length):
            parts[part, index] = series[part * length + index] - total / length
            squares += parts[part, index] ** 2
        for index in range(length):
            parts[part, index] *= squares**-0.5 if squares > 1e-12 else 0.0
    lags = 0
    while lags < min(LAGS, length // 2):
        total, least, most = 0.0, math.inf, -math.inf
        for part in range(4):
            product = dot(parts[part, lags + 1 :], parts[part])
            total, least, most = total + product, min(least, product), max(most, product)
        found[lags] = (total - least - most) / 2
        if not found[lags] > len(series) ** -0.5:
            break
        lags += 1
    # Taking out each quarter's mean lowers every lag by about the integrated time over its length.
    lost = 0.0
    for lag in range(lags):
        lost += 2 * found[lag] / length
    for lag in range(lags):
        found[lag] = min(found[lag] + 2 * lost, 1.0)
    return found[:lags]


@compiled
def _shift_in_mean(
    bins: np.ndarray, mark: Floats, left: tuple, lags: Floats, ordered: int, kept: float
) -> tuple[float, int, int, float]:
    """The range in which the mark and the residual agree most, by a score test.

    The variance is the larger of the pooled and the sandwich one, raised by the serial correlation
    among the last `ordered` rows, which are consecutive. Of the rest, a share `kept` was sampled,
    which thins their correlation by as much. Noise above `usual` marks a leaf with an outlier,
    which counts for less in the size of the difference.
    """
    residual, noise, usual = left
    sums, pairs = np.zeros((BINS, SUMS)), np.zeros((BINS, BINS))
    for row in range(len(bins)):
        here, g = uintp(bins[row]), mark[row]
        if noise[row] > 0:
            score = g * min(max(residual[row], -CLIP), CLIP)
            sums[here, SCORE] += score
            sums[here, SCORE2] += score * score
            sums[here, MARKS] += g * g
            sums[here, SHIFT] += g * residual[row] * min(noise[row], usual)
            sums[here, SHIFT_MARKS] += g * g * (usual / noise[row] if noise[row] > usual else 1.0)
            if row >= len(bins) - ordered:
                sums[here, ORDERED_MARKS] += g * g
                for lag in range(min(len(lags), len(bins) - row - 1)):
                    other = uintp(bins[row + lag + 1])
                    pairs[min(here, other), max(here, other)] += lags[lag] * g * mark[row + lag + 1]
    best, total, crossed = (0.0, 0, 0, 0.0), np.empty(SUMS), np.zeros(BINS)
    for first in range(BINS - 1, -1, -1):
        cross = 0.0
        for k in range(SUMS):
            total[k] = 0.0
        for last in range(first, BINS):
            for k in range(SUMS):
                total[k] += sums[last, k]
            crossed[last] += pairs[first, last]
            cross += crossed[last]
            marks, in_order = total[MARKS], total[ORDERED_MARKS]
            if marks > LEAST_MARKS:
                dense = (in_order + kept * (marks - in_order)) / marks
                inflation = 1 + 2 * dense * cross / in_order if cross > 0 else 1.0
                z = abs(total[SCORE]) / math.sqrt(max(total[SCORE2], marks) * inflation)
                if z > best[0]:
                    best = (z, first, last, total[SHIFT] / total[SHIFT_MARKS])
    return best


@borrowing
def _deviance(share: float, pooled: float) -> float:
    inside = share * math.log(share / pooled) if share > 1e-12 else 0.0
    outside = (1 - share) * math.log((1 - share) / (1 - pooled)) if share < 1 - 1e-12 else 0.0
    return 2 * (inside + outside)


@compiled
def _shift_in_share(bins: np.ndarray, weights: Floats, size: int) -> tuple[float, int, int, float]:
    """The range whose share of the latest `size` rows differs most, by a likelihood ratio test.

    Rows in bin `BINS` are in no range.
    """
    sums, total, squares = np.zeros((2, BINS + 1)), np.zeros(2), np.zeros(2)
    for row in range(len(bins)):
        group = int(row >= len(bins) - size)
        sums[group, bins[row]] += weights[row]
        total[group] += weights[row]
        squares[group] += weights[row] ** 2
    earlier_size, recent_size = total[0] ** 2 / squares[0], total[1] ** 2 / squares[1]
    best = (0.0, 0, 0, 0.0)
    for first in range(BINS):
        earlier = recent = 0.0
        for last in range(first, BINS):
            earlier += sums[0, last] / total[0]
            recent += sums[1, last] / total[1]
            pooled = (earlier * earlier_size + recent * recent_size) / (earlier_size + recent_size)
            if 1e-9 < pooled < 1 - 1e-9 and sums[0, first] + sums[1, first] > 0:
                square = earlier_size * _deviance(earlier, pooled)
                square += recent_size * _deviance(recent, pooled)
                # A range and the rest of the line can tie: prefer the one that gained.
                square *= 1 + 1e-9 * (recent > earlier)
                if square > best[0]:
                    best = (square, first, last, recent - earlier)
    return math.sqrt(best[0]), best[1], best[2], best[3]


@compiled
def _bins(values: Floats, order: np.ndarray) -> np.ndarray:
    """Each value's quantile bin. Tied values share one, and a heavy tie has one to itself."""
    count = len(values)
    bins, start, here = np.empty(count, np.int64), 0, 0
    for stop in range(1, count + 1):
        if stop == count or values[uintp(order[stop])] != values[uintp(order[uintp(start)])]:
            while (start + stop) * BINS >= (here + 1) * 2 * count:
                here += 1
            for place in range(uintp(start), uintp(stop)):
                bins[uintp(order[place])] = here
            start = stop
    return bins


class Comparison(NamedTuple):
    """The rows, with what every scan of them needs."""

    rows: Observations
    bins: list[np.ndarray]
    """For each input."""
    leaves: Leaves | None
    """None for a density."""
    ordered: int
    """How many of the last rows are consecutive."""
    kept: float
    """The share of the earlier rows that was sampled."""


def _mean_candidates(compared: Comparison, sizes: list[int]) -> Iterator[Candidate]:
    rows, bins, leaves, ordered, kept = compared
    assert leaves is not None
    residual, noise, marks = residuals(rows, leaves, np.array(sizes))
    levels = noise[leaves.order[leaves.edges[:-1]]]
    rising = levels.argsort()
    noise_in_order = levels[rising].repeat((leaves.edges[1:] - leaves.edges[:-1])[rising])
    # Twice the noise that a tenth of the rows exceed.
    usual = 2 * float(noise_in_order[-1 - np.count_nonzero(noise) // 10])
    lags = autocorrelation(residual[-ordered:].clip(-CLIP, CLIP))
    for index, own in enumerate(bins):
        for size, factors in zip(sizes, marks, strict=True):
            for coefficient, mark in enumerate(factors):
                found = _shift_in_mean(own, mark, (residual, noise, usual), lags, ordered, kept)
                yield Candidate._make((*found, index, size, coefficient))


def _share_candidates(compared: Comparison, sizes: list[int]) -> Iterator[Candidate]:
    rows, bins, _, ordered, kept = compared
    # Both the level and the spread of an input can have memory.
    count = len(rows.y)
    ranks = [own[-ordered:] - (BINS - 1) / 2 for own in bins]
    excess = max(2 * autocorrelation(s).sum() for r in ranks for s in (r, np.abs(r)))
    for index, own in enumerate(bins):
        regions = [own]
        if len(bins) > 1:  # each half of the next input, for a change that no margin shows
            high = bins[(index + 1) % len(bins)] >= BINS // 2
            regions += [np.where(high, own, BINS), np.where(high, BINS, own)]
        for size in sizes:
            # The earlier rows carry size / count of the variance, and the sampled ones are thinned.
            thinned = (1 - kept) * (count - ordered) / (count - size) * size / count
            inflation = 1 + excess * (1 - thinned)
            for region in regions:
                z, first, last, difference = _shift_in_share(region, rows.weights, size)
                yield Candidate(z / math.sqrt(inflation), first, last, difference, index, size)


def _score(z: float, tests: float) -> float:
    """-log10 of the chance that the largest of so many standard normals is this far from 0."""
    if z > FAR_TAIL:
        return (z * z / 2 + math.log(z * math.sqrt(math.pi / 2) / tests)) / math.log(10)
    return max(0.0, -math.log10(-math.expm1(-tests * math.erfc(z / math.sqrt(2)))))


def _onset(compared: Comparison, found: Drift, shortest: int) -> int:
    """How many rows ago the change began: the split of the window that best explains it."""
    rows = compared.rows
    values = rows.x[:, found.input]
    within = 1.0 * (np.clip(values, found.low, found.high) == values)
    if compared.leaves is None:
        series, counted = within - within.mean(), np.ones(len(within))
    else:
        residual = residuals(rows, compared.leaves, np.empty(0, np.int64))[0]
        series, counted = residual.clip(-CLIP, CLIP) * within, within
        if found.coefficient:
            covariate = rows.covariates[:, found.coefficient - 1]
            series *= np.sign(covariate - np.median(covariate[within > 0]))
    longest = min(compared.ordered, len(within) - shortest)
    sums, sizes = np.cumsum(series[::-1]), np.cumsum(counted[::-1])
    lead = (sums - sizes * sums[-1] / sizes[-1]) * np.sign(found.difference or 1.0)
    evidence = lead / np.sqrt(np.maximum(sizes * (sizes[-1] - sizes), 1))
    return shortest + int(np.argmax(evidence[shortest - 1 : longest]))


def _scan(compared: Comparison, sizes: list[int]) -> Drift | None:
    search = _share_candidates if compared.leaves is None else _mean_candidates
    candidates = list(search(compared, sizes))
    best = max(candidates, key=lambda found: found.z)
    bins = compared.bins[best.input]
    values = compared.rows.x[:, best.input][(bins >= best.first) & (bins <= best.last)]
    if not (best.z > 0 and len(values) and math.isfinite(best.difference)):
        return None
    score = _score(best.z, INDEPENDENT_RANGES * len(candidates))
    return Drift(
        score=score,
        alarm=score >= ALARM,
        low=float(values.min()),
        high=float(values.max()),
        input=best.input,
        difference=best.difference,
        recent=np.empty(0),
        n=best.size if score >= ALARM else max(sizes),
        coefficient=best.coefficient,
    )


def largest_difference(
    settings: EstimatorSettings, rows: Observations, kept: float, refine: bool
) -> Drift | None:
    """Scan rows: a share `kept` of the earlier ones, then the window in order.

    To `refine` an alarm is to take the range and the difference from the rows since the change
    began, which no fixed span matches. The score stays as it is. `recent` is left to the caller.
    """
    sizes = sorted({min(settings.drift, 2 * len(rows.y) // 3) // span for span in SPANS})
    inputs = list(np.ascontiguousarray(rows.x.T))
    orders = [sorted_order(values) for values in inputs]
    bins = [_bins(*pair) for pair in zip(inputs, orders, strict=True)]
    leaves = None if settings.is_density else leaves_of(rows, orders[0])
    compared = Comparison(rows, bins, leaves, min(len(rows.y), settings.drift), kept)
    with np.errstate(all="ignore"):
        found = _scan(compared, sizes)
        if not (refine and found and found.alarm):
            return found
        size = _onset(compared, found, max(sizes[0] // 2, SHORTEST_CHANGE))
        refined = _scan(compared, [size]) or found
    return replace(refined, score=found.score, alarm=True, n=size)
