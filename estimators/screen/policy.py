"""Which values of one column are data.

A column has a believed range, from `low` to `high`. It starts empty, with low > high, and grows:

- to a value that is near, so a heavy tail extends it record by record;
- to a far value that has company, such as a timeout that recurs often enough, or a new level;
- to a wild value only once such values vary and make up most of the latest rows;
- never to a code for "no value". A code counts only while it is close to the other values.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, inner
from estimators.screen.codes import CEILINGS, is_code

LEAP = 2000.0
"""A value is near if it is within this many widths of the range. A Cauchy tail leaps further at
about one record in LEAP; a lower figure would catch milder glitches, and more of such tails."""
CLOSE = 2.6
"""A code is close if it is within this many widths of the range, and within this factor of its
end. So 999 counts beside a price of 399, but not beside a bearing of 360, and -999 never counts
beside a power of 0 to 2,000. A converter's ceiling may be twice as far."""
COMPANY = 8
"""It takes this many far values to be data. Fewer would take in bursts of glitches."""
RARE = 1000
"""They must also come once in this many rows. Fewer rows would lose rare timeouts, and more would
take in rare glitches."""
WILD = 1e8
"""A value is wild if it is this many times the largest believed one. That is past any timeout, so
short of it the unit makes no difference."""
HUGE = 1e12
"""Nothing smaller is wild, because zeros and faint noise say nothing of the column's scale."""
HELD = 32
"""The most rows that wait for a verdict, and so how many count as the latest."""

# What may become of a value, from the best to the worst.
BELIEVED, UNJUDGED, FAR, ABSURD = range(4)


@borrowing
def is_near(value: float, low: float, high: float) -> bool:
    """Whether a value counts without company."""
    if low <= value <= high or low > high:
        return low <= high
    end, width = low if value < low else high, high - low
    if not is_code(value):
        return abs(value - end) <= LEAP * width
    close = 2 * CLOSE if value in CEILINGS else CLOSE
    return 1 / close <= end / value <= close and (abs(value - end) <= close * width or width == 0)


@borrowing
def _wild_beyond(low: float, high: float) -> float:
    return max(WILD * max(abs(low), abs(high)), HUGE)


@borrowing
def standing(value: float, low: float, high: float) -> int:
    """What a range makes of a value. A range of one value gives no scale to call another far."""
    if is_near(value, low, high):
        return BELIEVED
    if is_code(value) or abs(value) > _wild_beyond(low, high):
        return ABSURD
    return FAR if low < high else UNJUDGED


class HeldValues(NamedTuple):
    """A column's held values, without any codes for "no value"."""

    values: Floats
    """Oldest first."""
    ages: Floats
    """How many rows ago each came. The stream's latest row has an age of 1."""
    ordered: Floats


@inner
def believed_range(
    values: Floats, ages: Floats, low: float, high: float, closing: bool, patient: bool
) -> tuple[float, float, bool]:
    """The range after these values, which came in this order and `ages` rows ago.

    Also whether there was a false start: all that was believed so far was one value, and the
    values that have now come show it to be absurd. `closing` is for when no more will come. If
    `patient`, far values wait even if they have company, for only time tells how rare they are.
    """
    sample = _without_codes(values, ages, math.nan if low != high else low)
    if low >= high and len(sample.values):
        centre = _centre(sample.ordered)
        fresh = _grown(sample, centre, centre, closing, patient)
        if low > high:
            return fresh[0], fresh[1], False
        if len(sample.values) >= COMPANY and standing(low, fresh[0], fresh[1]) == ABSURD:
            return fresh[0], fresh[1], True
    if low > high:  # Only codes have come, if anything. With no data to compare, one is believed.
        return (values[0], values[0], False) if len(values) else (low, high, False)
    low, high = _grown(sample, low, high, closing, patient)
    return low, high, False


@inner
def _without_codes(values: Floats, ages: Floats, left_out: float) -> HeldValues:
    kept, count = np.empty((3, len(values))), 0
    ordered = kept[2]
    for k in range(len(values)):
        value = values[k]
        if value != left_out and not is_code(value):
            kept[0, count], kept[1, count], place = value, ages[k], count
            while place and ordered[place - 1] > value:
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = value
            count += 1
    return HeldValues(kept[0][:count], kept[1][:count], ordered[:count])


@borrowing
def _centre(ordered: Floats) -> float:
    """Where a range starts: at the median of the distinct values, which no recurring one can move.

    If there are too few to outvote a wild one, at the smallest in size.
    """
    distinct, smallest = 0, ordered[0]
    for k in range(len(ordered)):
        distinct += k == 0 or ordered[k] != ordered[k - 1]
        smallest = ordered[k] if abs(ordered[k]) < abs(smallest) else smallest
    if distinct < COMPANY:
        return smallest
    k = 0
    for _ in range(distinct // 2):
        k += 1
        while ordered[k] == ordered[k - 1]:
            k += 1
    return ordered[k]


@borrowing
def _grown(
    sample: HeldValues, low: float, high: float, closing: bool, patient: bool
) -> tuple[float, float]:
    """Extend a range to the values that are near or have company, until no more are."""
    ordered = sample.ordered
    while True:
        old_low, old_high, limit = low, high, _wild_beyond(low, high)
        if not patient:
            for value in ordered:
                if not low <= value <= high and _has_company(value, sample, old_low, old_high):
                    low, high = min(low, value), max(high, value)
        elif low == high:
            value = _first_step(sample, low)
            low, high = min(low, value), max(high, value)
        if closing and low == high:  # There is no scale to call any of them far.
            for value in ordered:
                if abs(value) <= limit:
                    low, high = min(low, value), max(high, value)
        for k in range(len(ordered)):
            value = ordered[k]
            if low <= value <= high or (k and value == ordered[k - 1]):
                continue
            if is_near(value, low, high) or (abs(value) > limit and _is_new_level(value, sample)):
                low, high = min(low, value), max(high, value)
        if low == old_low and high == old_high:
            return low, high


@borrowing
def _first_step(sample: HeldValues, start: float) -> float:
    """The nearest value with company, which gives a scale. One repeated value gives none."""
    nearest = start
    for value in sample.ordered:
        nearer = value != start and (nearest == start or abs(value - start) < abs(nearest - start))
        varied = sample.ordered[0] < sample.ordered[-1]
        if nearer and varied and _has_company(value, sample, start, start):
            nearest = value
    return nearest


@borrowing
def _has_company(value: float, sample: HeldValues, low: float, high: float) -> bool:
    """Whether enough values are as far out as this one, without being wild, and are not rare.

    The latest few may do without older ones. But some few of many are bound to come close together,
    so the smaller their share of the values on this side, the more often they must have come.
    """
    limit, side = _wild_beyond(low, high), 1.0 if value > high else -1.0
    if abs(value) > limit:
        return False
    outside = count = 0
    for other in sample.values:
        outside += other > high if side > 0 else other < low
    often = False
    for k in range(len(sample.values) - 1, -1, -1):
        other = sample.values[k]
        if side * other >= side * value and abs(other) <= limit:
            count += 1
            often |= count >= COMPANY and sample.ages[k] <= RARE * count * count / outside
    # Without a scale they are not known to be far, so their number is enough.
    return often or (low == high and count >= COMPANY)


@borrowing
def _is_new_level(value: float, sample: HeldValues) -> bool:
    """Whether values of about this size vary, as a stuck sensor's do not, and now prevail."""
    values, ages, ordered = sample
    distinct = rows = 0
    for k in range(len(ordered)):
        distinct += 1 / LEAP < ordered[k] / value < LEAP and (k == 0 or ordered[k] > ordered[k - 1])
        rows += 1 / LEAP < values[k] / value < LEAP and ages[k] <= HELD
    return distinct >= COMPANY and 2 * rows >= HELD
