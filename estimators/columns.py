"""The order of a data frame's columns, which must stay as it was in the first frame given.

Columns are read by position. Their names serve only to catch a frame in another order, so a
checksum stands in for each, and the state does not grow with their length.
"""

import struct
import zlib
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from estimators.state import Reader

Group = Literal["inputs", "covariates"]
Marks = tuple[int, ...]


def names_of(values: Any) -> list[str]:
    """The column names of a frame from pandas, polars or Arrow, or of a row of a pandas frame."""
    if isinstance(values, np.ndarray | list | tuple):
        return []
    if hasattr(values, "columns"):
        return [str(name) for name in getattr(values, "column_names", values.columns)]
    labels = values.index if hasattr(values, "iloc") else ()
    return list(labels) if all(isinstance(label, str) for label in labels) else []


def _marks(names: list[str]) -> Marks:
    return tuple(zlib.crc32(name.encode(errors="replace")) for name in names)


def _is_reordered(known: Marks, marks: Marks) -> bool:
    return known != marks and sorted(known) == sorted(marks)


class ColumnOrder(NamedTuple):
    """The marks of the inputs' names and of the covariates'. Each is empty until a frame comes."""

    inputs: Marks = ()
    covariates: Marks = ()

    def checked(self, group: Group, argument: str, values: Any, width: int) -> "ColumnOrder":
        """This order, with the names of `values` if they are the first. Refuses them reordered."""
        if width < 2 or len(names := names_of(values)) != width:
            return self
        known, marks = getattr(self, group), _marks(names)
        if _is_reordered(known, marks):
            wanted = [names[marks.index(mark)] for mark in known]
            raise ValueError(
                f"{argument} has the columns {names}, but they were first given as {wanted}; "
                "columns are read by position, so select them in that order"
            )
        return self if known else self._replace(**{str(group): marks})

    def merged(self, other: "ColumnOrder") -> "ColumnOrder":
        if any(map(_is_reordered, self, other)):
            raise ValueError(
                "cannot merge estimators that were given the same columns in different orders; "
                "select the columns in one order for both"
            )
        return ColumnOrder(self.inputs or other.inputs, self.covariates or other.covariates)

    def dump(self) -> bytes:
        marks = self.inputs + self.covariates
        return struct.pack(f"<BB{len(marks)}I", len(self.inputs), len(self.covariates), *marks)

    @classmethod
    def load(cls, reader: Reader) -> Self:
        if reader.version == 1:
            return cls()
        inputs, covariates = reader.raw(2)
        marks = struct.unpack(f"<{inputs + covariates}I", reader.raw(4 * (inputs + covariates)))
        return cls(marks[:inputs], marks[inputs:])
