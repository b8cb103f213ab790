"""The loss of qgam and LightGBM on the known shapes, which `quantile_peers.json` keeps.

`python -m benchmarks.accuracy.quantile_peers` measures it again. That needs `Rscript` with the qgam
package, and `pip install lightgbm`.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.accuracy.quantile_shapes import LEVELS, SHAPES, QuantileShape
from estimators.arrays import Floats

ROWS = 5000
SAMPLES = 8
LOSSES = Path(__file__).with_suffix(".json")
"""For each peer and shape, the mean loss at each level."""

_QGAM = """
arguments <- commandArgs(TRUE)
rows <- read.table(arguments[1], col.names = c("x", "y"))
points <- read.table(arguments[2], col.names = "x")
levels <- as.numeric(arguments[-(1:3)])
model <- list(y ~ s(x, k = 20, bs = "cr"), ~ s(x, bs = "cr"))
fits <- qgam::mqgam(model, rows, qu = levels, control = list(progress = FALSE))
found <- sapply(levels, function(level) qgam::qdo(fits, level, predict, newdata = points))
write.table(found, arguments[3], row.names = FALSE, col.names = FALSE)
"""


def samples(shape: QuantileShape) -> list[tuple[Floats, Floats]]:
    """The rows that every contender is given."""
    return [shape.sample(ROWS, np.random.default_rng(seed)) for seed in range(SAMPLES)]


def qgam(x: Floats, y: Floats, points: Floats) -> Floats:
    """Its location-scale fit."""
    with tempfile.TemporaryDirectory() as folder:
        script, rows, at, found = (Path(folder, name) for name in ("q.R", "rows", "at", "found"))
        script.write_text(_QGAM)
        np.savetxt(rows, np.column_stack([x, y]))
        np.savetxt(at, points)
        command = ["Rscript", script, rows, at, found, *map(str, LEVELS)]
        subprocess.run(command, check=True, capture_output=True)
        return np.loadtxt(found)


def lightgbm(x: Floats, y: Floats, points: Floats) -> Floats:
    """Small trees, until the loss on a fifth of the rows stops falling."""
    import lightgbm as peer

    cut, found = len(x) // 5, []
    for level in LEVELS:
        settings = {"objective": "quantile", "alpha": level, "num_leaves": 8, "verbose": -1}
        settings |= {"learning_rate": 0.05, "early_stopping_round": 30, "num_threads": 1}
        seen, held = peer.Dataset(x[cut:, None], y[cut:]), peer.Dataset(x[:cut, None], y[:cut])
        found.append(peer.train(settings, seen, 2000, [held]).predict(points[:, None]))
    return np.column_stack(found)


if __name__ == "__main__":
    losses: dict[str, dict[str, list[float]]] = {"qgam": {}, "lightgbm": {}}
    for shape in SHAPES:
        points = shape.points()
        truth = shape.truth(points)
        for contender in (qgam, lightgbm):
            each = [shape.loss(points, contender(*rows, points), truth) for rows in samples(shape)]
            losses[contender.__name__][shape.name] = [float(f"{v:.4g}") for v in np.mean(each, 0)]
        LOSSES.write_text(json.dumps(losses) + "\n")
        print(shape.name, flush=True)
