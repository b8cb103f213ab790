"""Which fields are read for which model. The worker, `check` and `fit` all go by this.

A bad value in any field that a model is *judged* by makes the whole record unusable for it. A model
is judged by the fields of all the models that were configured beside it when it was added, so that
they count the same records, and a model added later changes nothing for the earlier ones.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Self

from stream_app.config import ModelSettings
from stream_app.engine.model import Model
from stream_app.engine.selection import fields_of
from stream_app.formats.columns import Fields
from stream_app.wire.catalog import Catalog


class Plan:
    def __init__(self, judged: Mapping[Model, Fields]) -> None:
        self.judged = {model: _completed(fields, judged) for model, fields in judged.items()}

    @classmethod
    def of(cls, models: Sequence[Model], catalog: Catalog | None = None) -> Self:
        """For configured models. Those that the catalog has are judged as it says."""
        stored = (
            {m.definition["name"]: m.fields for m in catalog.models.values()} if catalog else {}
        )
        settings = [model.settings for model in models]
        return cls({m: stored.get(m.name) or _beside(m.settings, settings) for m in models})

    @property
    def models(self) -> list[Model]:
        return list(self.judged)

    @property
    def readings(self) -> list[Fields]:
        """The distinct ways in which a record is read."""
        return list(dict.fromkeys(self.judged.values()))

    @property
    def fields(self) -> Fields:
        """All that any model reads."""
        return reduce(Fields.__or__, self.readings, Fields())


def _beside(model: ModelSettings, models: Sequence[ModelSettings]) -> Fields:
    """A reading has one time zone."""
    return fields_of(*(other for other in models if other.timezone == model.timezone))


def _completed(stored: Fields, judged: Mapping[Model, Fields]) -> Fields:
    """Stored fields, with all that their models read now. Version 0.1 listed times as numbers."""
    needed = fields_of(*(model.settings for model, fields in judged.items() if fields == stored))
    moved = {time.name for time in needed.times} - {time.name for time in stored.times}
    return replace(stored, numbers=tuple(set(stored.numbers) - moved)) | needed
