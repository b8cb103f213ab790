"""Held-out error on public data, beside the best fixed-bandwidth batch local linear fit."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.accuracy.report import Figure, Run
from estimators import Regression
from estimators.arrays import Floats

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


class DataColumns(NamedTuple):
    file: str
    x: str
    y: str
    limit: float = 1.02

    def read(self) -> tuple[Floats, Floats]:
        """The complete rows, in file order."""
        table = pd.read_csv(DATA / self.file, usecols=[self.x, self.y]).dropna()
        return table[self.x].to_numpy(float), table[self.y].to_numpy(float)


REAL = [
    DataColumns("wind_dswe_data1.csv", "V", "Y"),
    DataColumns("wind_dswe_data1.csv", "D", "Y"),
    DataColumns("wind_marge_9turbines.csv", "WindSpeedMean", "ActivePowerMean"),
    DataColumns("bike_hour.csv", "temp", "cnt"),
    DataColumns("bike_hour.csv", "hr", "cnt"),
    DataColumns("bike_hour.csv", "hum", "cnt"),
    DataColumns("mcycle.csv", "times", "accel", 1.10),
]


def local_linear(x: Floats, y: Floats, points: Floats, bandwidth: float) -> Floats:
    """The Gaussian local linear fit, from its textbook formula on the distinct values."""
    values, group, counts = np.unique(x, return_inverse=True, return_counts=True)
    places, place = np.unique(points, return_inverse=True)
    offsets = values - places[:, None]
    kernel, sums = np.exp(-0.5 * (offsets / bandwidth) ** 2), np.bincount(group, y)
    s0, s1, s2 = kernel @ counts, kernel * offsets @ counts, kernel * offsets**2 @ counts
    with np.errstate(all="ignore"):
        return ((s2 * (kernel @ sums) - s1 * (kernel * offsets @ sums)) / (s0 * s2 - s1**2))[place]


def held_out(run: Run) -> Iterator[Figure]:
    """Every fifth row is held out in turn. Rows outside the training range are not counted."""
    if not DATA.is_dir():
        yield Figure(2, "regression on public data", np.nan, note=f"not run: {DATA} is absent")
        return
    for columns in REAL:
        x, y = columns.read()
        bandwidths = np.ptp(x) * np.geomspace(0.002, 0.2, 8 if run.quick else 21)
        squares = np.zeros(1 + len(bandwidths))
        for fold in range(5):
            train = np.arange(len(x)) % 5 != fold
            test = ~train & (x >= x[train].min()) & (x <= x[train].max())
            estimator = Regression()
            estimator.update(x[train], y[train])
            fits = [local_linear(x[train], y[train], x[test], h) for h in bandwidths]
            squares += np.sum(
                (np.array([estimator.predict(x[test]), *fits]) - y[test]) ** 2, axis=1
            )
            run.tick()
        ratio = np.sqrt(squares[0] / np.nanmin(squares[1:]))
        name = f"RMSE over the best batch fit's, {columns.file}, {columns.y} on {columns.x}"
        yield Figure(2, name, float(ratio), high=columns.limit)


CHECKS = [held_out]
