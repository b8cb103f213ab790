"""A model's settings joined to the library: making its estimator, and feeding it rows."""

import difflib
import math
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

import estimators
from estimators.classes import CLASSES
from estimators.keywords import Keywords, ends_of
from stream_app.config import ModelSettings
from stream_app.engine.outputs import OUTPUTS, Needs
from stream_app.engine.pace import Pace
from stream_app.engine.selection import HOUR
from stream_app.errors import UserError
from stream_app.formats.columns import Floats
from stream_app.wire.rows import KeyRows


class Model:
    def __init__(
        self, settings: ModelSettings, generation: int = 0, first: ModelSettings | None = None
    ) -> None:
        """`first` is the model as it was added. Its states keep that fingerprint for life."""
        self.settings = settings
        self.name = settings.name
        self.generation = generation
        self.fingerprint = (first or settings).fingerprint
        self.inputs = list(settings.arguments[0])
        self._class = CLASSES[settings.estimator]
        self.has_alarm = bool(settings.keywords.get("drift"))
        self.pace = Pace()
        needs = [Needs(time=settings.forgets_by_time), *(each.needs(settings) for each in OUTPUTS)]
        self.needs = Needs(*map(any, zip(*needs, strict=True)))
        self._values = sum(map(len, settings.arguments)) + bool(settings.weight)
        self.width = self._values + self.needs.time  # of a `table`
        self.row_bytes = 8 * self.width
        edges = accumulate(map(len, settings.arguments), initial=0)
        self._arguments = [a if b == a + 1 else slice(a, b) for a, b in pairwise(edges)]

    @cached_property
    def _keywords(self) -> dict[str, Any]:
        hours = [bool(HOUR.fullmatch(name)) for name in self.inputs]
        keywords = self.settings.keywords
        return keywords | _circular_hours(hours, keywords) if any(hours) else keywords

    def new_estimator(self) -> estimators.Estimator:
        return self._class(**self._keywords)

    def stored_estimator(self, state: bytes) -> estimators.Estimator:
        """With the `quantiles` and `at` that the model has now."""
        estimator: estimators.Estimator = estimators.from_bytes(state, read_as=self._blank)
        return estimator

    @cached_property
    def _blank(self) -> estimators.Estimator:
        return self.new_estimator()

    def table(self, rows: KeyRows) -> Floats:
        """For each row: the estimator's arguments, any weight, and its time if that is needed."""
        return rows.with_times() if self.needs.time else rows.values

    def update(self, estimator: Any, table: Floats) -> None:
        arguments = (table[:, columns] for columns in self._arguments)
        weights = table[:, self._values - 1] if self.settings.weight else None
        time = table[:, -1] if self.settings.forgets_by_time else None
        estimator.update(*arguments, weights=weights, time=time)

    def check(self) -> None:
        """Fail now on whatever the estimator would refuse at its first observation."""
        keywords = Keywords.__annotations__
        known = [*ModelSettings.model_fields, *keywords]
        for unknown in self.settings.keywords.keys() - keywords.keys():
            close = difflib.get_close_matches(unknown, known, n=1)
            hint = f'Did you mean "{close[0]}"?' if close else f"It takes {', '.join(known)}."
            raise UserError(f'model "{self.name}": unknown setting "{unknown}". {hint}')
        try:
            self.update(self.new_estimator(), np.ones((1, self.width)))
        except (ValueError, TypeError) as error:
            raise UserError(f'model "{self.name}": {error}.') from None


def _circular_hours(hours: list[bool], keywords: dict[str, Any]) -> dict[str, Any]:
    """`bounds` and `period` for each input, such that those marked as hours go round the clock.

    The exceptions are an hour with a period of its own, and one whose bounds leave part of the
    day out.
    """
    given = keywords.get("period")
    periods = list(given) if isinstance(given, list | tuple) else [given]
    bounds = ends_of(keywords.get("bounds")).tolist()
    if not {len(periods), len(bounds)} <= {1, len(hours)}:
        return {}  # for the library to refuse
    # A single value is meant for the other inputs, if there are any.
    exempt = [hour and not all(hours) for hour in hours]
    if len(periods) == 1:
        if given is not None and all(hours):
            return {}
        periods = [None if spared else periods[0] for spared in exempt]
    if len(bounds) == 1:
        bounds = [[-math.inf, math.inf] if spared else bounds[0] for spared in exempt]
    for place, (low, high) in enumerate(bounds):
        if hours[place] and not periods[place] and low <= 0 and high >= 24:
            periods[place], bounds[place] = 24, [0, 24]
    return {"period": periods, "bounds": bounds}


def check_models(settings: list[ModelSettings]) -> list[Model]:
    models = [Model(each) for each in settings]
    for model in models:
        model.check()
    return models
