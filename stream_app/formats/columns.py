"""Observations by column: what a record batch and a chunk of a file both become."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_app.formats.times import TimeField

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Values = dict[str, list[Any]]  # by field, its value in each of some records, as yet unjudged


class Labels(NamedTuple):
    """A text column: row i holds `names[codes[i]]`, and a name of None is a missing value."""

    codes: Integers
    names: list[str | None]

    @classmethod
    def of(cls, texts: Iterable[str | None]) -> Self:
        texts = list(texts)
        code_of = {name: code for code, name in enumerate(dict.fromkeys(texts))}
        return cls(np.fromiter(map(code_of.__getitem__, texts), np.int64, len(texts)), [*code_of])

    def among(self, wanted: Iterable[str | None]) -> NDArray[np.bool_]:
        wanted = set(wanted)
        return np.array([name in wanted for name in self.names], dtype=bool)[self.codes]

    def take(self, rows: Integers | NDArray[np.bool_]) -> "Labels":
        return Labels(self.codes[rows], self.names)


@dataclass(frozen=True, order=True)
class Fields:
    """What to read from each observation."""

    numbers: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    record_key: bool = False
    timezone: str = "UTC"  # of timestamps that name none
    times: tuple[TimeField, ...] = ()

    @property
    def names(self) -> list[str]:
        return sorted({*self.numeric, *self.texts})

    @property
    def numeric(self) -> list[str]:
        """The names of the numbers and the times."""
        return sorted({*self.numbers, *(time.name for time in self.times)})

    def __or__(self, other: "Fields") -> "Fields":
        return Fields(
            tuple(sorted({*self.numbers, *other.numbers})),
            tuple(sorted({*self.texts, *other.texts})),
            self.record_key or other.record_key,
            self.timezone,
            tuple(sorted({*self.times, *other.times})),
        )


@dataclass
class Columns:
    """Equal-length columns. A number that is not finite is missing."""

    size: int
    numbers: dict[str, Floats]
    texts: dict[str, Labels]
    times: dict[TimeField, Floats] = field(default_factory=dict)  # in epoch seconds
    # A file has none of these.
    record_keys: Labels | None = None
    timestamps: Floats | None = None
    positions: Integers | None = None
