"""The loops that rows pass through, and the verdict on those that are held.

A table has a row for each observation: its inputs, covariates and y, then WEIGHT, GIVEN and NUMBER.
"""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Booleans, Floats, Integers
from estimators.method import MAX_WEIGHT, Observations
from estimators.numerics.compiling import borrowing, compiled, inlined, inner
from estimators.numerics.vectors import copy_into
from estimators.screen.codes import is_code
from estimators.screen.policy import (
    ABSURD,
    BELIEVED,
    FAR,
    HELD,
    UNJUDGED,
    believed_range,
    is_near,
    standing,
)

# A row's weight as it has faded, its weight as it was given, and its place in the stream.
WEIGHT, GIVEN, NUMBER = -3, -2, -1
# The rows of `ranges`: what is believed of each column, and the limits that it may never pass.
LOW, HIGH, LEAST, MOST = range(4)
# The entries of `counts`. Every row so far is in exactly one.
PASSED, WAITING, DROPPED = range(3)
# The fields of a note on a value that was dropped.
COLUMN, VALUE, TIMES = range(3)

REPEATED = ABSURD + 1
"""The standing of a held row whose absurd value a later row holds too."""
BLOCK = 256
"""Rows that are compared with the ranges together, which is all that most rows need."""


class ScreenState(NamedTuple):
    """A screen's arrays."""

    ranges: Floats
    """(4, columns). A density's y is no column."""
    counts: Integers
    held: Floats
    """A table of HELD rows, of which the first counts[WAITING] are in use."""
    notes: Floats
    """(notes, 3): the values that were dropped most often."""


@compiled
def pass_plain(rows: Observations, start: int, ranges: Floats, counts: Integers) -> int:
    """Pass rows from `start` on, and return the number of the first that needs `sift`, if any."""
    x, covariates, y, weights = rows
    inputs, others = x.shape[1], covariates.shape[1]
    flat_x, flat_covariates = x.reshape(x.size), covariates.reshape(covariates.size)
    for block in range(start, len(y), BLOCK):
        stop = min(block + BLOCK, len(y))
        strays = _count_outside(flat_x[block * inputs : stop * inputs], ranges[:, :inputs])
        if others:
            own = flat_covariates[block * others : stop * others]
            strays += _count_outside(own, ranges[:, inputs:-1])
        if ranges.shape[1] > inputs:
            strays += _count_outside(y[block:stop], ranges[:, -1:])
        if not strays:
            continue
        values = np.empty(inputs + others + 1)
        for row in range(block, stop):
            for a in range(inputs):
                values[a] = x[row, a]
            for a in range(others):
                values[inputs + a] = covariates[row, a]
            values[inputs + others] = y[row]
            if not _passes(values, weights[row], ranges):
                counts[PASSED] += row - start
                return row
    counts[PASSED] += len(y) - start
    return len(y)


@inlined
def _count_outside(flat: Floats, ranges: Floats) -> int:
    """How many of the values, which are row after row of these columns, are outside their range."""
    count, width = 0, ranges.shape[1]
    if width == 2:  # With the width known, the loop is vectorised. So it is for one column.
        low, high, low1, high1 = ranges[LOW, 0], ranges[HIGH, 0], ranges[LOW, 1], ranges[HIGH, 1]
        for row in range(len(flat) // 2):
            first, second = flat[2 * row], flat[2 * row + 1]
            count += (first < low) | (first > high) | (second < low1) | (second > high1)
        return count
    for a in range(width):
        low, high = ranges[LOW, a], ranges[HIGH, a]
        for row in range(len(flat) // width):
            value = flat[np.uint64(row * width + a)]
            count += (value < low) | (value > high)
    return count


@inlined
def _passes(values: Floats, weight: float, ranges: Floats) -> bool:
    """Whether a row counts at once. If so, extend the ranges to it.

    A row of no weight says nothing of the ranges, and waits only while one has no width.
    """
    grows = False
    for a in range(ranges.shape[1]):
        value, low, high = values[a], ranges[LOW, a], ranges[HIGH, a]
        if low <= value <= high:
            continue
        if (low >= high and not weight) or not ranges[LEAST, a] <= value <= ranges[MOST, a]:
            return False
        if weight and not is_near(value, low, high):
            return False
        grows = weight > 0
    if grows:
        _extend(values, ranges)
    return True


@borrowing
def _extend(values: Floats, ranges: Floats) -> None:
    for a in range(ranges.shape[1]):
        value = values[a]
        if not (ranges[LOW, a] <= value <= ranges[HIGH, a] or is_code(value)):
            ranges[LOW, a] = min(ranges[LOW, a], value)
            ranges[HIGH, a] = max(ranges[HIGH, a], value)


@compiled
def sift(table: Floats, closing: int, state: ScreenState) -> tuple[Floats, bool]:
    """Pass, hold or drop each row. Return those passed, and whether all earlier ones are void.

    Held rows are judged whenever there are HELD of them. If `closing` is the stream's length and
    not 0, they are also judged at the end, and none is left.
    """
    ranges, counts, held, _ = state
    passed, size, void = np.empty((len(table) + counts[WAITING], table.shape[1])), 0, False
    for row in range(len(table) + (closing > 0)):
        now, room = float(closing), 0
        if row < len(table):
            values = table[row]
            if _drops_at_once(values, state):
                continue
            if _passes(values, values[GIVEN], ranges):
                copy_into(passed[size], values)
                size += 1
                counts[PASSED] += 1
                continue
            copy_into(held[counts[WAITING]], values)
            counts[WAITING] += 1
            if counts[WAITING] < HELD:
                continue
            now, room = values[NUMBER] + 1, HELD // 2
        # Far values wait if there is room. If not, they are judged now, and not dropped unheard.
        for patient in (room > 0, False):
            if _revise_ranges(state, now, room == 0, patient):
                size, void = 0, True
            if not patient or _count_doubtful(held[: counts[WAITING]], ranges) <= room:
                break
        size += _release(state, now, room, passed[size:])
    return passed[:size], void


@inlined
def _drops_at_once(values: Floats, state: ScreenState) -> bool:
    """Drop a row that is beyond the limits, or that repeats a code which is still far out."""
    ranges, counts, _, notes = state
    for a in range(ranges.shape[1]):
        value, low, high = values[a], ranges[LOW, a], ranges[HIGH, a]
        if low <= value <= high:
            continue
        known = False
        for k in range(len(notes) if values[GIVEN] > 0 and low < high else 0):
            known |= notes[k, VALUE] == value and notes[k, COLUMN] == a
        far_code = known and is_code(value) and not is_near(value, low, high)
        if far_code or not ranges[LEAST, a] <= value <= ranges[MOST, a]:
            counts[DROPPED] += 1
            note(notes, a, value, 1.0)
            return True
    return False


@inner
def _revise_ranges(state: ScreenState, now: float, closing: bool, patient: bool) -> bool:
    """Extend each range by the held rows. After a false start, drop all that passed, and say so."""
    ranges, counts, held, notes = state
    column, ages, void = np.empty(HELD), np.empty(HELD), False
    for a in range(ranges.shape[1]):
        low, high = ranges[LOW, a], ranges[HIGH, a]
        size = outside = 0
        for row in range(counts[WAITING]):
            if held[row, GIVEN] > 0:
                column[size], ages[size] = held[row, a], now - held[row, NUMBER]
                size += 1
                outside += not low <= held[row, a] <= high
        if not outside:
            continue
        ranges[LOW, a], ranges[HIGH, a], false_start = believed_range(
            column[:size], ages[:size], low, high, closing, patient
        )
        if false_start:
            note(notes, a, low, float(counts[PASSED]))
            counts[DROPPED] += counts[PASSED]
            counts[PASSED], void = 0, True
    return void


@inner
def _count_doubtful(table: Floats, ranges: Floats) -> int:
    """How many rows are neither believed nor absurd."""
    count = 0
    for own in _standings(table, ranges)[0]:
        count += BELIEVED < own < ABSURD
    return count


@inner
def _release(state: ScreenState, now: float, room: int, passed: Floats) -> int:
    """Move believed rows to `passed`, and return how many. Leave at most `room` of the others.

    Those with the least to gain from waiting go first, oldest first: absurd rows are dropped, then
    unjudged ones are passed, then far ones are dropped.
    """
    ranges, counts, held, notes = state
    count = counts[WAITING]
    standings, culprits = _standings(held[:count], ranges)
    leaves, left = np.empty(count, np.bool_), 0
    for row in range(count):
        leaves[row] = standings[row] == BELIEVED
        left += not leaves[row]
    for kind in (REPEATED, ABSURD, UNJUDGED, FAR):
        for row in range(count):
            if left > room and standings[row] == kind:
                leaves[row] = True
                left -= 1

    size = counts[WAITING] = 0
    for row in range(count):
        if not leaves[row]:
            copy_into(held[counts[WAITING]], held[row])
            counts[WAITING] += 1
        elif standings[row] > UNJUDGED:
            counts[DROPPED] += 1
            note(notes, culprits[row], held[row, culprits[row]], 1.0)
        else:
            if standings[row] == UNJUDGED:
                _extend(held[row], ranges)
            copy_into(passed[size], held[row])
            if held[row, NUMBER] < now - 2 * HELD:
                passed[size, GIVEN] = 0.0  # Drift would take old rows, come at once, for a change.
            size += 1
    counts[PASSED] += size
    return size


@inner
def _standings(table: Floats, ranges: Floats) -> tuple[Integers, Integers]:
    """The standing of each row's worst value, and that value's column."""
    standings, culprits = np.empty(len(table), np.int64), np.empty(len(table), np.int64)
    for row in range(len(table)):
        standings[row], culprits[row] = BELIEVED, 0
        for a in range(ranges.shape[1] if table[row, GIVEN] > 0 else 0):
            own = standing(table[row, a], ranges[LOW, a], ranges[HIGH, a])
            if own > standings[row]:
                standings[row], culprits[row] = own, a
        a = culprits[row]
        for later in range(row + 1, len(table) if standings[row] == ABSURD else 0):
            if table[later, a] == table[row, a]:
                standings[row] = REPEATED
                break
    return standings, culprits


@compiled
def note(notes: Floats, column: int, value: float, times: float) -> None:
    """Count a dropped value. A new one takes the place of the rarest, so counts may fall short."""
    place = 0
    for k in range(len(notes)):
        if notes[k, COLUMN] == column and notes[k, VALUE] == value:
            notes[k, TIMES] += times
            return
        place = k if notes[k, TIMES] < notes[place, TIMES] else place
    notes[place, COLUMN], notes[place, VALUE], notes[place, TIMES] = column, value, times


@compiled
def are_absurd(values: Floats, ranges: Floats) -> Booleans:
    """Which rows are absurd or beyond the limits in some column."""
    absurd = np.zeros(len(values), np.bool_)
    for row in range(len(values)):
        for a in range(ranges.shape[1]):
            value, low, high = values[row, a], ranges[LOW, a], ranges[HIGH, a]
            beyond = value < ranges[LEAST, a] or value > ranges[MOST, a]
            absurd[row] |= beyond or (low <= high and standing(value, low, high) == ABSURD)
    return absurd


@compiled
def is_sound(ranges: Floats, held: Floats, notes: Floats) -> bool:
    """Whether loaded arrays hold nothing that a method could not be given."""
    sound = True
    for a in range(ranges.shape[1]):
        low, high, least, most = ranges[LOW, a], ranges[HIGH, a], ranges[LEAST, a], ranges[MOST, a]
        sound &= least <= low <= high <= most or (low == np.inf and high == -np.inf)
        for row in range(len(held)):
            sound &= least <= held[row, a] <= most
    for row in range(len(held)):
        sound &= abs(held[row, WEIGHT - 1]) < np.inf and 0 <= held[row, NUMBER] < 2.0**62
        sound &= 0 <= held[row, WEIGHT] <= MAX_WEIGHT and 0 <= held[row, GIVEN] <= MAX_WEIGHT
    for k in range(len(notes)):
        sound &= 0 <= notes[k, COLUMN] < ranges.shape[1] and 0 <= notes[k, TIMES] < 2.0**62
        sound &= abs(notes[k, VALUE]) < np.inf
    return sound
