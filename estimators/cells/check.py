"""Checking loaded arrays, since compiled code trusts them."""

from estimators.arrays import Floats
from estimators.cells.layout import END, LARGEST, LIGHTEST, LOW, ROOM, WEIGHT, WEIGHT2
from estimators.numerics.compiling import fused


@fused
def is_sound(
    origin: Floats, strips0: Floats, strips1: Floats, table: Floats, waiting: Floats
) -> bool:
    """Whether every number is finite and in range, and the strips are in order."""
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
