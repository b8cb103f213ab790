"""The automatic regression's error on every known curve, held to what the first release made."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.accuracy.regression_shapes import SHAPES, RegressionShape
from benchmarks.accuracy.report import Figure, Run

SIZES = (10**3, 10**4, 10**5)
REFERENCE = Path(__file__).with_suffix(".json")
"""For each shape, `error` at each size, from release 0.1.0 with the default seed."""


def error(run: Run, shape: RegressionShape, n: int) -> float:
    """The mean squared error over the central 98% of the data, wherever there is an estimate."""
    points, errors = shape.points(0.01), []
    for rng in run.replications():
        squares = (shape.fitted(shape.sample(n, rng)).predict(points) - shape.truth(points)) ** 2
        errors.append(np.nanmean(squares.reshape(len(points), -1).sum(axis=1)))
    return float(np.mean(errors))


def against_first_release(run: Run) -> Iterator[Figure]:
    reference = json.loads(REFERENCE.read_text())
    ratios = np.array([[error(run, shape, n) for n in SIZES] for shape in SHAPES])
    ratios /= [reference[shape.name] for shape in SHAPES]
    for n, column in zip(SIZES, ratios.T, strict=True):
        name = f"regression error over release 0.1.0's, geometric mean of shapes, n = {n:,}"
        note = f"worst: {SHAPES[column.argmax()].name}, {column.max():.2f}"
        yield Figure(1, name, float(np.exp(np.log(column).mean())), high=1.1, note=note)


CHECKS = [against_first_release]
