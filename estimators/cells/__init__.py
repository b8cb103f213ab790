"""A bounded summary of a stream, in cells that follow the data. See docs/automatic.md."""

from estimators.cells.fields import FOLDS
from estimators.cells.store import CellStore
from estimators.cells.view import Cells, strip_count

__all__ = ["FOLDS", "CellStore", "Cells", "strip_count"]
