"""The distribution of y at each x, without its atoms, in the design's standard units."""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.splines.basis import Basis
from estimators.smoothers.quantiles.conditional import standardised
from estimators.smoothers.quantiles.curves import curves_at, fit_curves
from estimators.smoothers.quantiles.distributions import (
    Distributions,
    Pooled,
    pool,
    quantiles_of,
    shares_at,
)
from estimators.smoothers.regression.design import Design

LEVELS = np.array([0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999])
QUARTILES = np.array([0.25, 0.5, 0.75])
FIRST, SECOND, LOW, HIGH = np.array([1]), np.array([2]), np.array([1, 2]), np.array([2, 3])
QUIETEST = 1e-7
P = dict(
    rounds=2,
    own=3.0,
    prior=2.0,
    fewest=5,
    direct=0.0,
    corr=SECOND,
    dorder=SECOND,
    dbend=True,
    gls=10,
    scale=LOW,
    curv=1.0,
)


class Shape(NamedTuple):
    levels: Floats
    z: Floats
    density: Floats


def shape_of(pooled: Pooled, levels: Floats, rows: float) -> Shape:
    tail = np.minimum(levels, 1 - levels)
    reach = tail * np.minimum(0.9, 2 * (rows * tail) ** (-1 / 3))
    low, z, high = pooled.quantile(np.array([levels - reach, levels, levels + reach]))
    return Shape(
        levels[:, None], z[:, None], (2 * reach / np.maximum(high - low, 0.05 * reach))[:, None]
    )


class Continuous:
    def __init__(
        self, design: Design, basis: Basis, cells: Distributions, weight: Floats, priced: float
    ) -> None:
        self.basis = basis
        rows, total = weight / design.unit, weight.sum() ** 2 / (weight @ design.unit)
        self.rows = total / priced
        info = (weight + 1e-9 * weight.mean()) / priced
        tail = np.minimum(LEVELS, 1 - LEVELS)
        levels = LEVELS[(total * tail >= P["fewest"]) | (tail >= 0.25)]
        tail = np.minimum(levels, 1 - levels)[:, None]
        own = quantiles_of(cells, levels)
        middle = len(levels) // 2
        trust = (rows * tail) ** 2 / ((rows * tail) ** 2 + P["own"] ** 2)

        def fit(values, precisions, orders, bends):
            return fit_curves(
                design, basis, np.atleast_2d(values), np.atleast_2d(precisions), orders, bends
            )

        # A start.
        low, median, high = own[middle - 1 : middle + 2]
        held = np.flatnonzero(cells.count)
        steps = np.abs(np.diff(median[held]))
        spread = high - low
        if len(held) > 1:
            apart = np.zeros(len(median))
            apart[held] = np.minimum(np.append(steps, steps[-1]), np.append(steps[0], steps)) * 2.5
            spread = np.where(rows >= 3, spread, apart)
        typical = spread @ info / info.sum()
        spread = np.maximum(spread, 1e-3 * typical + QUIETEST)
        log_scale = fit(np.log(spread), 0.7 * info, FIRST, False)
        scale = np.exp(log_scale.values[0])
        location = fit(median, info / scale**2, SECOND, True)
        centre = location.values[0]

        for done in range(P["rounds"]):
            last = done + 1 == P["rounds"]
            if last and P["curv"]:
                offset = self._curvature(design, location)
                cells, own = cells.mapped(cells.edges - offset[:, None]), own - offset
            standard = cells.mapped((cells.edges - centre[:, None]) / scale[:, None])
            shape = shape_of(pool(standard, weight), levels, total)
            misses = self._misses(standard, (own - centre) / scale, shape, trust)
            used = (total * tail[:, 0] >= P["gls"]) | (tail[:, 0] >= 0.25)
            tau, g, z = shape.levels[used], shape.density[used], shape.z[used, 0]
            covariance = (np.minimum(tau, tau.T) - tau * tau.T) / (g * g.T)
            a, b = np.linalg.solve(covariance, np.array([np.ones(len(z)), z]).T).T
            z0 = a @ z / a.sum()
            b = b - z0 * a
            worth = max(b @ (z - z0), 1e-3)
            shift, stretch = a @ misses[used] / a.sum() + z0, b @ misses[used] / worth
            location = fit(
                centre + scale * shift, a.sum() * info / scale**2, HIGH if last else SECOND, True
            )
            centre = location.values[0]
            step = np.where(stretch > -0.5, stretch, 0.0)
            step = (
                trust[middle - 1] * np.log(np.maximum(1 + stretch, 0.05))
                + (1 - trust[middle - 1]) * stretch
            )
            log_scale = fit(np.log(scale) + step, worth * info, P["scale"] if last else FIRST, last)
            used_scale, scale = scale, np.maximum(np.exp(log_scale.values[0]), QUIETEST)
        self.location, self.log_scale = location, log_scale
        spent = a.sum() * info / used_scale**2 @ location.variances[0]
        self.widening = (1 - min(spent / total, 0.75)) ** -0.5

        # Each level by itself.
        standard = cells.mapped((cells.edges - centre[:, None]) / scale[:, None])
        shape = shape_of(pool(standard, weight), levels, total)
        own = (own - centre) / scale
        z, g = shape.z, shape.density
        above, beneath = (
            np.minimum(np.arange(len(levels)) + 1, len(levels) - 1),
            np.maximum(np.arange(len(levels)) - 1, 0),
        )
        ratio = np.log(
            (own[above] - own[beneath] + 1e-3 * (z[above] - z[beneath]) + 1e-9)
            / (z[above] - z[beneath] + 1e-9)
        )
        count = rows * (levels[above] - levels[beneath])[:, None]
        ratio *= trust * ratio**2 * count / (ratio**2 * count + 9)
        g = g * np.exp(-ratio)
        misses = self._misses(standard, own, shape._replace(density=g), trust)
        precision = info * g**2 / (shape.levels * (1 - shape.levels))
        self.corrections = corrections = fit(misses, precision, P["corr"], False)
        self.direct = direct = fit(
            centre + scale * (z + misses), precision / scale**2, P["dorder"], P["dbend"]
        )
        shared = location.variances[0] / scale**2 + z**2 * log_scale.variances[0]
        errors = np.array(
            [misses, misses - corrections.values, z + misses - (direct.values - centre) / scale]
        )
        extra = corrections.variances
        variances = np.array(
            [
                shared,
                np.maximum(shared, extra) + 0.5 * np.minimum(shared, extra),
                direct.variances / scale**2,
            ]
        )
        scores = ((errors**2 + 2 * variances) * precision).sum(axis=2)
        scores[0] += 2 - P["prior"]
        scores[2] += P["direct"]
        shares = np.exp((scores.min(axis=0) - scores) / 2)
        self.shares = (shares / shares.sum(axis=0))[:, :, None]
        self.shape, self.levels = shape, levels
        parts = (location, log_scale, corrections, direct)
        self.coefficients = np.concatenate([each.coefficients for each in parts])
        self.covariances = np.concatenate([each.covariances for each in parts])
        anchors, _, _ = self._anchors(
            np.concatenate([each.values for each in parts]),
            np.concatenate([each.variances for each in parts]),
        )
        self.z = z[:, 0] + 1e-9 * np.arange(len(z))
        self.pooled = pool(
            cells.mapped(standardised(cells.edges, anchors.T.copy(), scale, self.z)), weight
        )

    def _curvature(self, design, location):
        offset = 0.0
        for axis in range(len(design.x)):
            reach = np.zeros(design.x.shape)
            reach[axis] = np.sqrt(design.scatter[:, axis, axis] / design.weight)
            around = curves_at(
                self.basis,
                location.coefficients,
                location.covariances,
                np.hstack([design.x - reach, design.x + reach]),
            )[0]
            offset = offset + around.reshape(2, -1).mean(axis=0) - location.values[0]
        return offset

    @staticmethod
    def _misses(standard, own, shape, trust):
        linear = (
            shape.levels - shares_at(standard, shape.z.repeat(own.shape[1], axis=1))
        ) / shape.density
        return (standard.count > 0) * (linear + trust * (own - shape.z - linear))

    def _anchors(self, values, variances):
        count, z = len(self.levels), self.shape.z
        centre, scale = values[0], np.maximum(np.exp(np.minimum(values[1], 30)), QUIETEST)
        pooled = centre + scale * z
        candidates = np.array([pooled, pooled + scale * values[2 : 2 + count], values[2 + count :]])
        anchors = (self.shares * candidates).sum(axis=0)
        shared = variances[0] + (scale * z) ** 2 * variances[1]
        extra = scale**2 * variances[2 : 2 + count]
        level = (
            scale**2
            * self.shape.levels
            * (1 - self.shape.levels)
            / self.shape.density**2
            / self.rows
        )
        each = np.array(
            [
                shared,
                np.maximum(shared, extra) + 0.5 * np.minimum(shared, extra),
                variances[2 + count :],
            ]
        )
        variance = (self.shares * (each + (candidates - anchors) ** 2)).sum(axis=0)
        return np.sort(anchors, axis=0), variance, scale

    def at(self, places):
        return self._anchors(*curves_at(self.basis, self.coefficients, self.covariances, places))
