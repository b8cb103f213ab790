"""What the smoothers share: a fit is made when it is first read, and kept until rows come."""

from typing import Generic, TypeVar

from estimators.cells import Cells, CellStore

FitT = TypeVar("FitT")


class Smoother(CellStore, Generic[FitT]):
    """Cells, and the fit to them."""

    name = "auto"
    _fitted: tuple[Cells, FitT | None] | None = None

    def _fit(self) -> FitT | None:
        cells = self.cells()
        if self._fitted is None or self._fitted[0] is not cells:
            self._fitted = cells, self._fit_to(cells) if len(cells.weight) else None
        return self._fitted[1]

    def _fit_to(self, cells: Cells) -> FitT | None:
        """A fit to one or more cells, or None if they determine none."""
        raise NotImplementedError
