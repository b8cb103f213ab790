"""Numbers, names and curves as characters."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
from numpy.typing import ArrayLike

from stream_app.formats.columns import Floats
from stream_app.wire.snapshot import Snapshot

_BARS = "▁▂▃▄▅▆▇█"
# The bit of each dot in a Braille character, by row and column.
_DOTS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
_SAMPLES_PER_DOT = 32  # enough for a steep stretch to be drawn unbroken
BLANK = "\u2800"
MEDIAN = "0.5"
_ROUNDING_ERROR = 1e-12  # of the largest number among those shown together
_NOTHING = 1e-150  # the floors that keep a constant curve's errors positive lie below this
_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?([eE][-+]?\d{1,3})?")


def printable(text: str) -> str:
    """Text that cannot move the cursor, set a colour or start a new line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def key_label(key: str) -> str:
    """In quotes if its spaces would not show."""
    label = printable(key)
    return f'"{label}"' if label != label.strip() else label or "(no key)"


def key_order(key: str) -> tuple[list[tuple[int, Decimal, str]], str]:
    """A sort key that takes numbers by their value: -1, 2.5, 10, and then T2 before T10."""
    parts: list[tuple[int, Decimal, str]] = []
    for field in key.split("/"):
        if _NUMBER.fullmatch(field):
            parts.append((1, Decimal(field), ""))
        else:
            pieces = re.findall(r"(\d+)|(\D+)", field)
            parts += [(2, Decimal(digits or 0), words) for digits, words in pieces]
        parts.append((0, Decimal(0), ""))  # so that a field comes before those that extend it
    return parts, key


def figure(value: float | None, digits: int = 3) -> str:
    if value is None or not np.isfinite(value):
        return "-"
    value = 0.0 if abs(value) < _NOTHING else value
    return f"{value:,.0f}" if 10**digits - 1 <= abs(value) < 1e13 else f"{value:.{digits}g}"


def figures(values: ArrayLike, digits: int = 3, beside: ArrayLike = ()) -> list[str]:
    """Numbers of one scale. What is rounding error next to the others, or to `beside`, is 0."""
    numbers = floats(values)
    sizes = np.abs(np.append(numbers, floats(beside)))
    noise = _ROUNDING_ERROR * sizes[np.isfinite(sizes)].max(initial=0)
    return [figure(0 if abs(value) < noise else value, digits) for value in numbers.tolist()]


def level_name(level: str) -> str:
    return "median" if level == MEDIAN else f"{Decimal(level).scaleb(2):f}%"


def fan_of(snapshot: Snapshot) -> dict[str, Floats]:
    """Its quantile curves, if it has any, and the median among them, from the lowest level up."""
    if not snapshot.quantile_curves:
        return {}
    curves = {MEDIAN: snapshot.estimate, **snapshot.quantile_curves}
    return {level: floats(curves[level]) for level in sorted(curves, key=float)}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def floats(values: object) -> Floats:
    """A snapshot's list as an array, with NaN for null."""
    return np.array(values, dtype=float)


def describe_model(snapshot: Snapshot) -> str:
    inputs = ", ".join(snapshot.inputs)
    if snapshot.coefficients:
        covariates = ", ".join(snapshot.coefficients[1:])
        return printable(f"{snapshot.response} on {covariates}, varying with {inputs}")
    if snapshot.quantile_curves:
        return printable(f"quantiles of {snapshot.response} on {inputs}")
    return printable(
        f"{snapshot.response} on {inputs}" if snapshot.response else f"density of {inputs}"
    )


def describe_drift(snapshot: Snapshot) -> str:
    drift = snapshot.drift
    if not drift or not drift.alarm or drift.difference is None:
        return ""
    size = figure(drift.difference) if snapshot.response else f"{drift.difference:.0%}"
    low, high = figures(floats([drift.low, drift.high]))
    place = f"{printable(drift.input)} {low} to {high}"
    if snapshot.coefficients and drift.coefficient:
        size += f" per standard deviation of {printable(snapshot.coefficients[drift.coefficient])}"
    return f"{'+' * (drift.difference > 0)}{size} at {place}"


def prominence(snapshot: Snapshot) -> tuple[bool, int, str]:
    """A sort key for when not all curves can be shown: drifted ones, then the largest."""
    return not (snapshot.drift and snapshot.drift.alarm), -snapshot.n, snapshot.key


def sparkline(snapshot: Snapshot, width: int) -> str:
    """The shape of a one-input curve; of varying coefficients, the last one's."""
    if len(snapshot.inputs) > 1:
        return f"({len(snapshot.inputs)} inputs)"
    if not snapshot.points:
        return ""
    estimate = floats(snapshot.estimate).reshape(len(snapshot.points), -1)[:, -1]
    values = _resample(snapshot.points, estimate, width)
    low, high = _extent(values)
    levels = np.round((values - low) / (high - low) * (len(_BARS) - 1))
    return "".join(" " if np.isnan(level) else _BARS[int(level)] for level in levels)


def chart(
    points: Floats,
    curve: Floats,
    width: int,
    height: int,
    span: tuple[float, float] | None = None,
    dotted: Sequence[Floats] = (),
) -> list[str]:
    """Lines of text that draw a curve over one input, with the ends of both axes."""
    lines = [_resample(points, each, 2 * width * _SAMPLES_PER_DOT) for each in (curve, *dotted)]
    low, high = span or _extent(np.concatenate(lines))
    dots = np.zeros((4 * height, 2 * width), bool)
    for place, line in enumerate(lines):
        known = np.flatnonzero(np.isfinite(line))
        known = known[known % (3 * _SAMPLES_PER_DOT) == 0] if place else known
        depths = np.clip((high - line[known]) / (high - low), 0, 1)
        dots[np.round(depths * (4 * height - 1)).astype(int), known // _SAMPLES_PER_DOT] = True
    cells = np.einsum("arbc,rc->ab", dots.reshape(height, 4, width, 2), _DOTS)
    ends = dict(zip((0, height - 1), figures([high, low]), strict=True))
    margin = max(7, *map(len, ends.values()))
    drawn = [
        f"{ends.get(row, ''):>{margin}} │" + "".join(chr(ord(BLANK) + c) for c in cells[row])
        for row in range(height)
    ]
    first, last = figures([np.min(points), np.max(points)], 4)
    return [*drawn, f"{'':{margin}}  {first}{last:>{max(width - len(first), 0)}}"]


def _resample(points: ArrayLike, values: Floats, count: int) -> Floats:
    x = floats(points)
    order = np.argsort(x)
    return np.interp(np.linspace(x.min(), x.max(), count), x[order], values[order])


def _extent(values: Floats) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    # A curve that is constant but for rounding is drawn flat.
    return low, max(high, low + (1e-9 * abs(low) or 1e-300))
