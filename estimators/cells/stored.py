"""Loading a store, whose layout may come from other constants and whose arrays may be damaged."""

import struct
from functools import lru_cache

import numpy as np

from estimators.arrays import Floats
from estimators.cells.fields import MEAN, WEIGHT, WEIGHT2, fold_at
from estimators.cells.layout import END, LARGEST, LIGHTEST, LOW, ROOM, CellLayout, StoreArrays
from estimators.numerics.compiling import fused
from estimators.settings import EstimatorSettings
from estimators.state import MAX_STATE_BYTES, Reader, require

_LIMITS = struct.Struct("<4i")


def dump_layout(layout: CellLayout) -> np.ndarray:
    """The part of a layout that the settings do not fix."""
    limits = layout.folds, layout.most_strips, layout.most_waiting, layout.first_waiting
    return np.array(limits, np.int32)


def load_layout(settings: EstimatorSettings, reader: Reader) -> CellLayout:
    """The layout that a stored state was written with."""
    if reader.version == 1:
        return _format_1_layout(settings)
    return _checked(settings, *reader.unpack(_LIMITS))


@fused
def is_sound(store: StoreArrays) -> bool:
    """Whether every number is finite and in range, and the strips in order, as loops assume."""
    strips0, strips1, table, origin, waiting = store
    sound, total = True, 0.0
    for a in range(len(origin)):
        sound &= abs(origin[a]) <= LARGEST
    for strips in (strips0, strips1):
        end = -LARGEST
        for k in range(strips.shape[1]):
            sound &= end <= strips[LOW, k] < strips[END, k] <= 2 * LARGEST and strips[ROOM, k] >= 0
            end = strips[END, k]
    numbers = table.reshape(table.size)
    for k in range(len(numbers)):
        sound &= abs(numbers[k]) < 1e250
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            weight, weight2 = table[i, j, WEIGHT], table[i, j, WEIGHT2]
            total += weight
            sound &= (LIGHTEST <= weight < 1e40 and 0 < weight2 < 1e60) or weight == weight2 == 0
    for row in range(len(waiting)):
        for a in range(waiting.shape[1]):
            sound &= abs(waiting[row, a]) <= LARGEST
        sound &= LIGHTEST <= waiting[row, -2] < 1e40 and 0 <= waiting[row, -1] < 2.0**62
    return sound and (total > 0 or table.size == 0)


def refolded(table: Floats, old: CellLayout, new: CellLayout) -> Floats:
    """Cells with another number of folds. The old folds are dealt out to the new ones in turn."""
    cells, start, stored = table.shape[:2], fold_at(old.inputs, old.values, 0), old.folds_in(table)
    weight = table[..., WEIGHT, None]
    whole = np.dstack([weight, weight * table[..., MEAN + old.inputs : MEAN + old.values]])
    last = whole - stored.sum(axis=2)
    last[last[..., 0] <= 1e-12 * weight[..., 0]] = 0.0  # Only rounding is left.
    folds = np.zeros((*cells, new.folds, stored.shape[-1]))
    for fold in range(old.folds):
        folds[:, :, fold % new.folds] += stored[:, :, fold] if fold < old.folds - 1 else last
    return np.dstack([table[..., :start], folds[:, :, :-1].reshape(*cells, new.cell_size - start)])


@lru_cache(maxsize=256)
def _checked(settings: EstimatorSettings, *limits: int) -> CellLayout:
    layout = CellLayout(settings.inputs, settings.values, *limits)
    inputs, values, _, strips, waiting, first = layout
    require(inputs <= 2 and min(limits) >= 2, "layout")
    numbers = max(strips**inputs * layout.cell_size, max(waiting, first) * (values + 2))
    require(8 * numbers <= MAX_STATE_BYTES, "layout")
    return layout


@lru_cache(maxsize=256)
def _format_1_layout(settings: EstimatorSettings) -> CellLayout:
    """Format 1 did not store its layout. This is how it was worked out, so it must never change."""
    inputs, folds = settings.inputs, 5
    require(inputs <= 2, "layout")
    values = settings.values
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
