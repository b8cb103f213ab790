import numpy as np
import pytest

from stream_app.config import model_settings
from stream_app.engine import Model
from stream_app.files.fitting import FileCurves
from stream_app.formats.columns import Columns, Labels
from stream_app.wire.snapshot import encode_snapshot


def fitted(keys, making_room):
    """After ten chunks of 600 rows, and how many curves there were before the end."""
    settings = model_settings(name="m", estimator="density", x="x", key="key", c=0.3, at=[0.5])
    fit = FileCurves(Model(settings), keep_sample=False)
    for chunk, x in enumerate(np.random.default_rng(0).random((10, 600)), 1):
        names = Labels.of(str((chunk + row) % keys) for row in range(len(x)))
        fit.take(Columns(len(x), {"x": x}, {"key": names}))
        if making_room and chunk % 5 == 0:
            fit.make_room()
    early = len(fit.curves)
    fit.learn()
    return {key: encode_snapshot(curve.snapshot()) for key, curve in fit.curves.items()}, early


@pytest.mark.parametrize(("keys", "early"), [(300, 0), (3, 3)])
def test_room_is_made_by_joining_rows_or_else_by_learning_and_changes_no_curve(keys, early):
    assert fitted(keys, making_room=True) == (fitted(keys, making_room=False)[0], early)
