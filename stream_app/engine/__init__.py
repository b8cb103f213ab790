"""Records in; parcels, dead letters, states and snapshots out. No I/O and no clock.

An observation's path: `router` decodes a source batch, and `selection` picks each model's rows,
which leave as parcels. At the keys' owner, `inbox` drops rows seen before and holds the rest until
a checkpoint folds them into each `curve`. `livecurve fit` goes from `selection` to `curve`.
"""

from stream_app.engine.curve import Curve
from stream_app.engine.model import Model, check_models
from stream_app.engine.selection import Selection, Skip, fields_of, select

__all__ = ["Curve", "Model", "Selection", "Skip", "check_models", "fields_of", "select"]
