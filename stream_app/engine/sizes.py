"""How large a model's Kafka records can grow, told from its settings alone."""

import math

import msgspec
import numpy as np

from estimators.cells.layout import layout_for
from estimators.dispatch import method_class
from estimators.estimator import read_settings
from estimators.keywords import levels
from estimators.online import SumsAtPoints
from estimators.online.layout import FOLDS, layout_of
from estimators.screen.screen import most_bytes
from estimators.settings import QUANTILES
from estimators.smoothers.regression.grid import POINTS
from estimators.state import Reader
from stream_app.config import ModelSettings, Settings
from stream_app.engine.model import Model
from stream_app.errors import UserError
from stream_app.formats.limits import MAX_MESSAGE_BYTES
from stream_app.wire.packing import PACKED_BYTES

_LONGEST = -1.2345678901234567e-100
_NUMBER_BYTES = len("-1.2345678901234567e-100,")
_OTHER_BYTES = 64 << 10  # for the key, the summary figures and Kafka's framing
_FRAMING_BYTES = 8192  # beside a state, a definition or rows
_GZIP_GAIN = 2  # at least, on numbers as text


def largest_records(settings: Settings) -> dict[str, tuple[int, str]]:
    """By topic: the most bytes that the broker must take at once, and what they hold."""
    kafka, rows = settings.kafka, (PACKED_BYTES + _FRAMING_BYTES, "a batch of rows")
    found = {kafka.routed: [rows], kafka.changelog: [rows], kafka.catalog: []}
    found[kafka.estimates] = [(rows[0] // _GZIP_GAIN, "a compressed batch of snapshots")]
    for model in settings.model:
        whose = f'of model "{model.name}"'
        state, definition = largest_state(Model(model)), len(msgspec.json.encode(model.definition))
        found[kafka.changelog].append((state + _FRAMING_BYTES, f"a key's state {whose}"))
        found[kafka.catalog].append((definition + _FRAMING_BYTES, f"the settings {whose}"))
        if "at" in model.keywords or _curve_levels(model):
            snapshot = largest_snapshot(model) // _GZIP_GAIN
            found[kafka.estimates].append((snapshot, f"a compressed snapshot {whose}"))
    return {topic: max(records) for topic, records in found.items()}


def largest_state(model: Model) -> int:
    """A new key's state, and the room of each part that fills with rows."""
    estimator = model.new_estimator()
    model.update(estimator, np.ones((1, model.width)))
    state = estimator.to_bytes()
    settings = read_settings(Reader(state))
    if method_class(settings) is SumsAtPoints:
        layout = layout_of(settings)
        terms = len(layout.rows) + FOLDS * layout.fold_terms / layout.tables.fold_step
        sums, rows = math.ceil(terms * len(layout.points)), layout.longest_block
    else:
        sums, rows = 0, layout_for(settings).first_waiting  # as many as fill the budget
    weighted = bool(model.settings.weight or settings.half_life)  # equal weights are stored once
    window = 2 * settings.drift * (settings.values + weighted)
    return len(state) + most_bytes(settings) + 8 * (sums + rows * (settings.values + 2) + window)


def check_snapshot_sizes(models: list[ModelSettings]) -> None:
    """For models that `check_models` has passed. A grid of the library's own always fits."""
    for model in models:
        if (at := model.keywords.get("at")) is None:
            continue
        if (size := largest_snapshot(model)) > MAX_MESSAGE_BYTES:
            fit = len(at) * (MAX_MESSAGE_BYTES - _OTHER_BYTES) // (size - _OTHER_BYTES)
            count = len(_curve_levels(model))
            beside, other_way = (f' and {count} "quantiles"', ", or fewer levels")
            if count < 2:
                beside = other_way = ""
            raise UserError(
                f'model "{model.name}": with {len(at):,} points in "at"{beside}, a snapshot can'
                f" take {size:,} bytes, over the limit of {MAX_MESSAGE_BYTES:,}. Give about"
                f" {fit // 100 * 100:,} points or fewer{other_way}."
            )


def largest_snapshot(model: ModelSettings) -> int:
    """The bytes of a snapshot with `at` or with quantile curves, if no number drops a digit."""
    if "at" in model.keywords:
        points = np.array(model.keywords["at"], float)
    else:
        points = np.full((POINTS[len(model.x) - 1] ** len(model.x), len(model.x)), _LONGEST)
    # The estimate and each quantile curve with two bounds, and with drift the recent curve.
    curves = len(_curve_levels(model))
    series = 3 * (1 + curves) + bool(model.keywords.get("drift"))
    value = _NUMBER_BYTES * (1 + len(model.x)) + len("[]") if model.u else _NUMBER_BYTES
    residual_sd = _NUMBER_BYTES if model.y and not curves else 0
    known = msgspec.json.encode([points.tolist(), model.arguments])
    return _OTHER_BYTES + len(known) + len(points) * (series * value + residual_sd)


def _curve_levels(model: ModelSettings) -> tuple[float, ...]:
    if model.estimator != "quantile-regression":
        return ()
    return levels(model.estimator, model.keywords.get("quantiles")) or QUANTILES[model.estimator]
