"""Whatever the scales of two streams, merging them leaves a state that can be stored."""

import contextlib

import numpy as np
import pytest

from estimators import Density, NearestNeighbor, Regression, VaryingCoefficient, from_bytes

SCALES = 10.0 ** np.array([-300, -100, -20, 0, 20, 100, 300])
COLUMNS = {Density: 1, Regression: 2, NearestNeighbor: 2, VaryingCoefficient: 3}


@pytest.mark.parametrize("c", [None, "plugin", 1.0])
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_merge_is_stored_or_refused(kind, c):
    rng = np.random.default_rng(0)
    for _ in range(25):
        settings = {"c": c, "at": np.linspace(-1, 1, 5) * rng.choice(SCALES[1:-1])} if c else {}
        ours, theirs = kind(**settings), kind(**settings)
        for estimator in (ours, theirs):
            columns = rng.normal(size=(COLUMNS[kind], rng.choice([5, 100, 2000])))
            estimator.update(
                *columns.round(rng.choice([0, 9])) * rng.choice(SCALES, (len(columns), 1))
            )
        with contextlib.suppress(ValueError):
            ours.merge(theirs)
        assert from_bytes(ours.to_bytes()).snapshot().n == ours.n
