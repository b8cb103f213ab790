"""Compiling ahead of need: on a first run it takes long enough to stall a worker."""

from collections.abc import Iterable

import numpy as np

import estimators
from stream_app.engine.curve import Curve
from stream_app.engine.model import Model
from stream_app.formats.columns import Fields
from stream_app.formats.observations import ObservationDecoder
from stream_app.formats.records import Records
from stream_app.wire.packing import pack
from stream_app.wire.rows import Rows, SortedRows

_ROWS = 1000


def warm_up(models: Iterable[Model]) -> None:
    """Take made-up rows through each compiled step from a record to a snapshot."""
    ObservationDecoder(Fields(record_key=True)).decode(Records.of([(b"", b"{}"), (b"", b"[]")]))
    for model in models:
        places = np.arange(_ROWS)
        values = np.random.default_rng(0).random((_ROWS, model.width - model.needs.time))
        [(_, rows)] = Rows.of([""], 0 * places, places, np.ones(_ROWS), values).split([0], 1)
        rows.stretches()
        curve = Curve.new(model, "")
        for key_rows in SortedRows([packed.open() for packed in pack(rows)]):
            curve.update(key_rows)
        estimators.from_bytes(curve.estimator.to_bytes()).snapshot()
