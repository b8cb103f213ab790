"""How the chance of each atom varies with x: logistic regressions on penalised splines.

Each atom's odds are among the rows that are no lower atom, so the chances always add up to 1.
"""

import numpy as np

from estimators.arrays import Floats
from estimators.smoothers.quantiles.curves import Curves, Penalty, Splines

STEPS = (*[Penalty.on(2, coarse=True)] * 3, Penalty.on(1, 2, local=True))
"""For each step of Fisher's scoring. The last may also find that the odds are constant."""
SUREST = 12.0
"""The most log odds that a step starts from. Where an atom is certain, they have no limit."""


def fit_log_odds(splines: Splines, weights: Floats, priced: float) -> Curves:
    """From the (kinds, m) weights of the atoms and then of any other rows: for all but the last."""
    design = splines.design
    among = weights[::-1].cumsum(axis=0)[:0:-1] + 1e-9 * design.unit
    own, half = weights[:-1], design.unit / 2
    log_odds = np.log((own + half) / (among - own + half)).clip(-SUREST, SUREST)
    for penalty in STEPS:
        chance = 1 / (1 + np.exp(-log_odds))
        variance = chance * (1 - chance)
        working = log_odds + (own / among - chance) / variance
        curves = splines.fit(working, among * variance / priced, penalty)
        log_odds = curves.values.clip(-SUREST, SUREST)
    return curves
