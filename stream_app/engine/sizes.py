"""Whether a model's snapshots will always fit in a Kafka record, told from its settings alone."""

import msgspec
import numpy as np

from stream_app.config import ModelSettings
from stream_app.errors import UserError
from stream_app.formats.limits import MAX_MESSAGE_BYTES

_NUMBER_BYTES = len("-1.2345678901234567e-100,")
_OTHER_BYTES = 64 << 10  # for the key, the summary figures and Kafka's framing


def check_snapshot_sizes(models: list[ModelSettings]) -> None:
    """For models that `check_models` has passed. A grid of the library's own always fits."""
    for model in models:
        if (at := model.keywords.get("at")) is None:
            continue
        if (size := largest_snapshot(model)) > MAX_MESSAGE_BYTES:
            fit = len(at) * (MAX_MESSAGE_BYTES - _OTHER_BYTES) // (size - _OTHER_BYTES)
            raise UserError(
                f'model "{model.name}": with {len(at):,} points in "at", a snapshot can take'
                f" {size:,} bytes, over the limit of {MAX_MESSAGE_BYTES:,}. Give about"
                f" {fit // 100 * 100:,} points or fewer."
            )


def largest_snapshot(model: ModelSettings) -> int:
    """The bytes of a snapshot at the points of `at`, if every number has all its digits."""
    points = np.array(model.keywords["at"], float)
    # The estimate, its two bounds, and with drift the recent curve.
    series = 3 + bool(model.keywords.get("drift"))
    value = _NUMBER_BYTES * (1 + len(model.x)) + len("[]") if model.u else _NUMBER_BYTES
    residual_sd = _NUMBER_BYTES if model.y else 0
    known = msgspec.json.encode([points.tolist(), model.arguments])
    return _OTHER_BYTES + len(known) + len(points) * (series * value + residual_sd)
