"""Which values of one column are data.

A column has a believed range, from `low` to `high`. It starts empty, with low > high, and grows:

- to a value that is near, so a heavy tail extends it record by record;
- to a far value that has company, such as a timeout that recurs or a new level;
- to a wild value only once such values vary and make up most of the latest rows;
- never to a code for "no value". A code counts only while it is close to the other values.
"""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.compiling import borrowing, inner
from estimators.screen.codes import is_code

LEAP = 2000.0
"""A value is near if it is within this many widths of the range. A Cauchy tail leaps further at
about one record in LEAP; a lower figure would catch milder glitches, and more of such tails."""
CLOSE = 2.0
"""A code is close if it is within this many widths of the range, and within this factor of its
end. So 255 counts after 200, and -999 never counts beside a power of 0 to 2,000."""
COMPANY = 8
"""This many far values are data. Fewer would take in glitches; more would lose rare timeouts."""
WILD = 1e5
"""A value is wild if it is this many times the largest believed one, and LEAP at least. That is
past any timeout, and the floor lets a turbine start from faint noise."""
HUGE = 1e12
"""What is wild beside nothing but zeros, which say nothing of the column's unit."""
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
    return 1 / CLOSE <= end / value <= CLOSE and (abs(value - end) <= CLOSE * width or width == 0)


@borrowing
def _wild_beyond(low: float, high: float) -> float:
    size = max(abs(low), abs(high))
    return WILD * max(size, LEAP) if size else HUGE


@borrowing
def standing(value: float, low: float, high: float) -> int:
    """What a range makes of a value. A range of one value gives no scale to call another far."""
    if is_near(value, low, high):
        return BELIEVED
    if is_code(value) or abs(value) > _wild_beyond(low, high):
        return ABSURD
    return FAR if low < high else UNJUDGED


@inner
def believed_range(
    values: Floats, latest: Floats, low: float, high: float, closing: bool
) -> tuple[float, float, bool]:
    """The range after these values, of which `latest` are those among the stream's latest rows.

    Also whether there was a false start: all that was believed so far was one value, and the
    values that have now come show it to be absurd. `closing` is for when no more will come.
    """
    ordinary = _sorted_without_codes(values, math.nan if low != high else low)
    if low >= high and len(ordinary):
        centre = _centre(ordinary)
        fresh = _grown(ordinary, latest, centre, centre, closing)
        if low > high:
            return fresh[0], fresh[1], False
        if len(ordinary) >= COMPANY and standing(low, fresh[0], fresh[1]) == ABSURD:
            return fresh[0], fresh[1], True
    if low > high:  # There are only codes, if anything, so they are outside nothing.
        return (values[0], values[0], False) if len(values) else (low, high, False)
    low, high = _grown(ordinary, latest, low, high, closing)
    return low, high, False


@inner
def _sorted_without_codes(values: Floats, left_out: float) -> Floats:
    ordinary, count = np.empty(len(values)), 0
    for value in values:
        if value != left_out and not is_code(value):
            place = count
            while place and ordinary[place - 1] > value:
                ordinary[place] = ordinary[place - 1]
                place -= 1
            ordinary[place] = value
            count += 1
    return ordinary[:count]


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
    ordered: Floats, latest: Floats, low: float, high: float, closing: bool
) -> tuple[float, float]:
    """Extend a range to the sorted values that are near or have company, until no more are."""
    while True:
        old_low, old_high, limit = low, high, _wild_beyond(low, high)
        first, last = 0, len(ordered)
        while first < last and ordered[first] < -limit:
            first += 1
        while first < last and ordered[last - 1] > limit:
            last -= 1
        if last - first >= COMPANY:
            low, high = min(low, ordered[first + COMPANY - 1]), max(high, ordered[last - COMPANY])
        if closing and low == high and first < last:  # There is no scale to call any of them far.
            low, high = min(low, ordered[first]), max(high, ordered[last - 1])
        for k in range(len(ordered)):
            value = ordered[k]
            if low <= value <= high or (k and value == ordered[k - 1]):
                continue
            wild = abs(value) > limit
            if is_near(value, low, high) or (wild and _is_new_level(value, ordered, latest)):
                low, high = min(low, value), max(high, value)
        if low == old_low and high == old_high:
            return low, high


@borrowing
def _is_new_level(value: float, ordered: Floats, latest: Floats) -> bool:
    """Whether values of about this size vary, as a stuck sensor's do not, and now prevail."""
    distinct = rows = 0
    for k in range(len(ordered)):
        distinct += 1 / LEAP < ordered[k] / value < LEAP and (k == 0 or ordered[k] > ordered[k - 1])
    for other in latest:
        rows += 1 / LEAP < other / value < LEAP
    return distinct >= COMPANY and 2 * rows >= HELD
