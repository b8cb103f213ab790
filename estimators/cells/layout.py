"""The store's arrays, and how much of each fits in the byte budget.

- `strips`, (3, count) for each input: sorted, disjoint ranges [LOW, END) and their ROOM, the weight
  that each may still take. A single value v is the range from v to the next float.
- `table`, (strips of input 0, strips of input 1 or 1, cell size): the cells of `fields.py`.
- `waiting`, (rows, len(z) + 2): the values z, the weight and the row's number in the stream.

A store keeps the limits that it began with, and they are stored with it. So the constants here
shape new stores only, and changing one leaves every stored state readable.
"""

from functools import lru_cache
from typing import NamedTuple

from estimators.arrays import Floats
from estimators.cells.fields import FOLDS, fold_at
from estimators.cells.histograms.record import RECORD_SIZE
from estimators.screen import most_bytes
from estimators.settings import EstimatorSettings
from estimators.state import MAX_STATE_BYTES

LOW, END, ROOM = range(3)
StoreArrays = tuple[Floats, Floats, Floats, Floats, Floats]
"""Both inputs' strips, the table, the origin of the covariates and y, and the waiting rows."""

LARGEST = 1e80
"""Rows with a larger value are set aside, so that no sum of squares can overflow."""
SMALLEST = 1e-80
"""An input nearer to 0 counts as 0, so that no density can overflow."""
LIGHTEST = 1e-140
"""A smaller weight counts as 0, so that no squared weight can underflow."""

DEFAULT_BUDGET = {1: 32_000, 2: 990_000}
QUANTILE_BUDGET = 64_000
"""In its place for the quantile curves of one input, whose cells hold histograms too."""
FRAME_BYTES = 512
"""The part of the budget left for the settings and the frame around the state."""
WAITING_SHARE = 1 / 6
"""The part left for waiting rows. More means rarer rebuilds and fewer cells."""
FEWEST_WAITING = 48
FEWEST_STRIPS = 8
COVARIATE_STRIPS = {1: 200, 2: 32}
"""With covariates a cell is larger, and the default budget grows to hold this many strips."""


class CellLayout(NamedTuple):
    """The sizes of one store."""

    inputs: int
    values: int
    """len(z)."""
    folds: int
    most_strips: int
    most_waiting: int
    first_waiting: int
    """Until there are cells, waiting rows may take the whole budget."""

    @property
    def cell_size(self) -> int:
        return fold_at(self.inputs, self.values, self.folds - 1)

    def folds_in(self, table: Floats) -> Floats:
        """A view of the stored folds: (*cells, folds - 1, the weight and the sums)."""
        stored = table[..., fold_at(self.inputs, self.values, 0) :]
        return stored.reshape(*table.shape[:2], self.folds - 1, 1 + self.values - self.inputs)


@lru_cache(maxsize=256)
def layout_for(settings: EstimatorSettings) -> CellLayout:
    """The layout of a new store. Divides the budget, or raises ValueError if it is too small."""
    inputs = settings.inputs
    if inputs > 2:
        raise ValueError(f'cells take one or two inputs, not {inputs}; set c="plugin" and at')
    values = settings.values
    cell_size = fold_at(inputs, values, FOLDS - 1) + RECORD_SIZE * settings.has_quantile_curves
    row_bytes = 8 * (values + 2)
    frame = FRAME_BYTES + 16 * (values - inputs)

    def strip_bytes(count: int) -> int:
        return 8 * (count**inputs * cell_size + 3 * count * inputs)

    usual = max(DEFAULT_BUDGET[inputs], QUANTILE_BUDGET * settings.has_quantile_curves)
    budget = settings.budget or usual
    if settings.covariates and not settings.budget:
        wanted = int(strip_bytes(COVARIATE_STRIPS[inputs]) / (1 - WAITING_SHARE))
        budget = min(max(budget, wanted), MAX_STATE_BYTES // 2)
    # The share gives way to the fewest strips, so that it cannot make a budget in use too small.
    waiting_bytes = min(budget * WAITING_SHARE, budget - frame - strip_bytes(FEWEST_STRIPS))
    most_waiting = max(FEWEST_WAITING, int(waiting_bytes / row_bytes))
    free = budget - frame - most_waiting * row_bytes
    if free < strip_bytes(FEWEST_STRIPS):
        needed = frame + FEWEST_WAITING * row_bytes + strip_bytes(FEWEST_STRIPS)
        raise ValueError(
            f"budget is {budget} bytes, too few for {inputs} inputs and {settings.covariates} "
            f"covariates; raise it to {int(needed / (1 - WAITING_SHARE)) + 1} or more"
        )
    # The screen's rows come out of the budget too, unless it is the very least.
    screen = min(most_bytes(settings), free - strip_bytes(FEWEST_STRIPS))
    frame, free = frame + screen, free - screen
    most_strips = int((free / (8 * cell_size + 24 * (inputs == 1))) ** (1 / inputs))
    most_strips = max(most_strips, FEWEST_STRIPS)
    while strip_bytes(most_strips) > free:
        most_strips -= 1
    first_waiting = (budget - frame) // row_bytes
    return CellLayout(inputs, values, FOLDS, most_strips, most_waiting, first_waiting)
