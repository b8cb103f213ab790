"""The running sums themselves: adding rows to them, merging them, and storing them."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from estimators.arrays import Floats
from estimators.kernels import KERNELS
from estimators.method import Rows
from estimators.points import accumulate as tally
from estimators.points.accumulate import COUNT, NOISE, WIDTH, Recursion
from estimators.points.layout import FOLD_ROWS, FOLDS, SQUARED, layout_of
from estimators.settings import Settings
from estimators.state import Reader, require


@lru_cache(maxsize=256)
def recursion_of(settings: Settings) -> Floats:
    layout = layout_of(settings)
    recursion = Recursion(
        KERNELS[settings.kernel].code,
        layout.reach,
        layout.alpha,
        settings.scaled,
        settings.kind == "density",
        settings.half_life is not None,
        *(settings.beta or (0, 0)),
        *(settings.theta or (0, 0)),
    )
    return np.array(recursion, np.float64)


@dataclass(slots=True)
class Sums:
    """What `accumulate` works on."""

    settings: Settings
    c: Floats
    unit: Floats
    origin: Floats
    limit: Floats
    tallies: Floats
    sums: Floats
    folds: Floats

    @classmethod
    def empty(cls, settings: Settings, c: Floats, origin: Floats, limit: Floats) -> Self:
        arrays = (np.zeros(shape) for shape in cls._shapes(settings)[4:])
        return cls(settings, c.copy(), c.copy(), origin, limit, *arrays)

    @staticmethod
    def _shapes(settings: Settings) -> list[tuple[int, ...]]:
        layout = layout_of(settings)
        inputs, width, points = (settings.inputs,), (1 + settings.covariates,), len(layout.points)
        sums, folds = (len(layout.terms), points), (FOLDS, layout.fold_terms, points)
        return [inputs, inputs, width, width, (tally.TALLIES,), sums, folds]

    @property
    def count(self) -> int:
        return int(self.tallies[COUNT])

    @property
    def effective_size(self) -> float:
        weight, squares = self.tallies[tally.WEIGHT], self.tallies[tally.WEIGHT2]
        return float(min(max(weight * weight / squares, 1.0), 2.0**62)) if squares > 0 else 1.0

    @property
    def shrinkage(self) -> float:
        """The latest bandwidth over c."""
        index = self.effective_size if self.settings.half_life else float(max(self.count, 1))
        theta = self.settings.theta or (0.0, 0.0)
        return tally.shrinkage(index, layout_of(self.settings).alpha, *theta)

    def add(self, rows: Rows) -> None:
        layout = layout_of(self.settings)
        tally.accumulate(
            self.sums,
            self.folds,
            self.tallies,
            *rows,
            self.c,
            self.unit,
            self.origin,
            self.limit,
            layout.coordinates,
            layout.support,
            layout.monomials,
            layout.terms,
            recursion_of(self.settings),
        )

    def fade(self, factor: float) -> None:
        tally.fade(self.sums, self.folds, self.tallies, layout_of(self.settings).terms, factor)

    def closed_folds(self) -> Floats:
        """Each fold's own sums."""
        folds = self.folds.copy()
        folds[self.count // FOLD_ROWS % FOLDS] += self.sums[: folds.shape[1]]
        return folds

    def merge(self, other: Self) -> None:
        """Add sums that may have another origin and unit."""
        other = type(other)(other.settings, *(array.copy() for array in other.dump()))
        if self.settings.beta:
            for side in (self, other):
                side.fade(side.count / (side.tallies[tally.BETA_TOTAL] or 1.0))
        folds = self.closed_folds() + self._converted(other, other.closed_folds())
        self.sums += self._converted(other, other.sums)
        volume = np.prod(other.unit / self.unit)
        other.tallies[WIDTH] *= volume ** (2 / self.settings.inputs)
        other.tallies[NOISE] /= volume
        self.tallies += other.tallies
        folds[self.count // FOLD_ROWS % FOLDS] -= self.sums[: folds.shape[1]]
        self.folds = folds

    def _converted(self, other: Self, sums: Floats) -> Floats:
        """Another's terms, which run along the last axis but one, about this origin and unit."""
        rows = layout_of(self.settings).rows
        shift, ratio = np.append(0.0, other.origin - self.origin), other.unit / self.unit
        result = np.empty_like(sums)
        for (kernel, monomial, a, b), row in list(rows.items())[: sums.shape[-2]]:
            own, with_a, with_b, plain = (
                sums[..., rows[kernel, monomial, *pair], :]
                for pair in ((a, b), (0, a), (0, b), (0, 0))
            )
            moved = own + shift[b] * with_a + shift[a] * (with_b + shift[b] * plain)
            scale = 1.0 if self.settings.scaled else math.prod(ratio[k] for k in monomial)
            result[..., row, :] = moved * (scale / np.prod(ratio) ** (1 + (kernel == SQUARED)))
        return result

    def dump(self) -> list[Floats]:
        return [self.c, self.unit, self.origin, self.limit, self.tallies, self.sums, self.folds]

    @classmethod
    def load(cls, settings: Settings, reader: Reader) -> Self:
        self = cls(settings, *(reader.take(np.float64, *shape) for shape in cls._shapes(settings)))
        scales, tallies = self.c.tolist() + self.unit.tolist(), self.tallies.tolist()
        require(all(1e-160 < scale < 1e160 for scale in scales), "bandwidths")
        require(all(0 <= value < math.inf for value in tallies), "tallies")
        require(tallies[tally.SET_ASIDE] <= tallies[COUNT] < 2**53, "counts")
        return self
