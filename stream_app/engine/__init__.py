"""Records in; parcels, dead letters and a checkpoint's writes out. No I/O; clocks are passed in.

An observation's path: the `plan` says which fields are read, `selection` picks each model's rows,
and the `router` sends them off as parcels, from the `positions` reached in the source. At the keys'
`shard`, the `inbox` drops rows seen before and holds the rest. A `checkpoint` puts them in the
`journal` or in their `curve`'s state, and lets the `outputs` publish; the `ledger` holds what has
been committed. `livecurve fit` goes from `selection` straight to `curve`.
"""

from stream_app.engine.curve import Curve
from stream_app.engine.model import Model, check_models
from stream_app.engine.plan import Plan
from stream_app.engine.selection import Selection, Skip, fields_of, select

__all__ = ["Curve", "Model", "Plan", "Selection", "Skip", "check_models", "fields_of", "select"]
