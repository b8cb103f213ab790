"""Reading a store's layout, which may have been made with other constants than today's."""

import struct
from functools import lru_cache

import numpy as np

from estimators.arrays import Floats
from estimators.cells.layout import MEAN, WEIGHT, Layout
from estimators.settings import Settings
from estimators.state import MAX_STATE_BYTES, Reader, require

_LIMITS = struct.Struct("<4i")


def dump_layout(layout: Layout) -> np.ndarray:
    """The part of a layout that the settings do not fix."""
    limits = layout.folds, layout.most_strips, layout.most_waiting, layout.first_waiting
    return np.array(limits, np.int32)


def load_layout(settings: Settings, reader: Reader) -> Layout:
    """The layout that a stored state was written with."""
    if reader.version == 1:
        return _format_1_layout(settings)
    return _checked(settings, *reader.unpack(_LIMITS))


def refolded(table: Floats, old: Layout, new: Layout) -> Floats:
    """Cells with another number of folds. The old folds are dealt out to the new ones in turn."""
    cells, start = table.shape[:2], old.first_fold
    stored = table[..., start:].reshape(*cells, old.folds - 1, old.fold_size)
    weight = table[..., WEIGHT, None]
    whole = np.dstack([weight, weight * table[..., MEAN + old.inputs : MEAN + old.values]])
    last = whole - stored.sum(axis=2)
    last[last[..., 0] <= 1e-12 * weight[..., 0]] = 0.0  # Only rounding is left.
    folds = np.zeros((*cells, new.folds, new.fold_size))
    for fold in range(old.folds):
        folds[:, :, fold % new.folds] += stored[:, :, fold] if fold < old.folds - 1 else last
    return np.dstack([table[..., :start], folds[:, :, :-1].reshape(*cells, new.cell_size - start)])


@lru_cache(maxsize=256)
def _checked(settings: Settings, folds: int, strips: int, waiting: int, first: int) -> Layout:
    inputs = settings.inputs
    values = inputs + settings.covariates + (settings.kind != "density")
    layout = Layout(inputs, values, folds, strips, waiting, first, ((0,) * inputs, (0,) * values))
    require(inputs <= 2 and min(folds, strips, waiting, first) >= 2, "layout")
    numbers = max(strips**inputs * layout.cell_size, max(waiting, first) * (values + 2))
    require(8 * numbers <= MAX_STATE_BYTES, "layout")
    return layout


@lru_cache(maxsize=256)
def _format_1_layout(settings: Settings) -> Layout:
    """Format 1 did not store its layout. This is how it was worked out, so it must never change."""
    inputs, folds = settings.inputs, 5
    require(inputs <= 2, "layout")
    values = inputs + settings.covariates + (settings.kind != "density")
    cell_size = 2 + values + values * (values + 1) // 2 + (folds - 1) * (1 + values - inputs)
    row_bytes, frame = 8 * (values + 2), 512 + 16 * (values - inputs)

    def strip_bytes(count: int) -> int:
        return 8 * (count**inputs * cell_size + 3 * count * inputs)

    budget = settings.budget or (32_000 if inputs == 1 else 990_000)
    if settings.covariates and not settings.budget:
        wanted = int(strip_bytes(200 if inputs == 1 else 32) / (1 - 1 / 6))
        budget = min(max(budget, wanted), 3_500_000)
    waiting = max(48, int(budget * (1 / 6) / row_bytes))
    free = budget - frame - waiting * row_bytes
    require(free >= strip_bytes(8), "budget")
    strips = int((free / (8 * cell_size + 24 * (inputs == 1))) ** (1 / inputs))
    while strip_bytes(strips) > free:
        strips -= 1
    return _checked(settings, folds, strips, waiting, (budget - frame) // row_bytes)
