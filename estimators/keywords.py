"""From a user's keywords to checked `EstimatorSettings`, and those to bytes and back."""

import json
import math
import numbers
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from datetime import timedelta
from functools import lru_cache
from typing import Any, Literal, NoReturn, TypedDict, get_args

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats
from estimators.numerics.kernels import KERNELS
from estimators.settings import QUANTILES, EstimatorSettings, Kind
from estimators.state import MAX_STATE_BYTES, StateError

DRIFT_WINDOW, DRIFTS = 3000, (256, 32768)
"""The window of `drift=True`, and the shortest and longest that may be given."""
MIN_BUDGET, MAX_BUDGET = 4096, 6_000_000
MOST_LEVELS = 101
LARGEST = 1e150
"""The limit of a bandwidth, a point or a period, and of its reciprocal: squares stay finite."""

_MEANINGLESS = {
    "density": ("degree", "scaled"),
    "quantile-regression": ("c", "alpha", "degree", "scaled", "beta", "theta"),
}
_SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = r"(\d+(?:\.\d+)?) ?(" + "|".join(_SECONDS) + ") ?"


class Keywords(TypedDict, total=False):
    """What every estimator takes. docs/library.md describes each."""

    c: ArrayLike | Literal["plugin"] | None
    alpha: float | None
    degree: int | None
    scaled: bool
    kernel: str
    beta: float | Sequence[float] | None
    theta: Sequence[float] | None
    at: ArrayLike | None
    truth: Callable[[Floats], ArrayLike] | ArrayLike | None
    bounds: Sequence[Any] | None
    period: float | Sequence[float | None] | None
    half_life: float | str | timedelta | None
    budget: int | None
    drift: bool | int
    quantiles: float | Sequence[float] | None


def parse(kind: Kind, keywords: Keywords | dict[str, Any]) -> EstimatorSettings:
    """Check the keywords. A callable `truth` is kept only as its values at `at`."""
    given: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
    for name in given.keys() - Keywords.__annotations__.keys():
        raise ValueError(f"{name} is not a keyword; use {', '.join(Keywords.__annotations__)}")
    for name in _MEANINGLESS.get(kind, ()):
        if given.get(name, False) is not False:
            raise ValueError(f"{name} has no meaning for a {kind}; leave it out")
    kernel, scaled = given.get("kernel", "gaussian"), given.get("scaled", False)
    if not isinstance(kernel, str) or kernel not in KERNELS:
        _refuse("kernel", kernel, f"one of {', '.join(KERNELS)}")
    if not isinstance(scaled, bool):
        _refuse("scaled", scaled, "true or false")
    if "beta" in given and "half_life" in given:
        raise ValueError("beta and half_life both set the weights of past rows; give only one")

    def checked(name: str, check: Callable[..., Any], *arguments: Any) -> Any:
        return check(name, given[name], *arguments) if name in given else None

    plugin = isinstance(given.get("c"), str) and given["c"] == "plugin"
    at = checked("at", _points)
    lower, upper, period = _support(given.get("bounds"), given.get("period"))
    half_life, timed = _half_life(given.get("half_life"))
    drift = given.get("drift", False)
    return EstimatorSettings(
        kind=kind,
        c=None if plugin else checked("c", _constants),
        plugin=plugin,
        alpha=checked("alpha", _number, 0, 1),
        degree=checked("degree", _whole, 0, 3),
        scaled=scaled,
        kernel=kernel,
        beta=checked("beta", _beta),
        theta=checked("theta", _theta),
        at=at,
        truth=_truth(kind, given.get("truth"), at),
        lower=lower,
        upper=upper,
        period=period,
        half_life=half_life,
        timed=timed,
        budget=checked("budget", _whole, MIN_BUDGET, MAX_BUDGET),
        drift=DRIFT_WINDOW * drift if isinstance(drift, bool) else _whole("drift", drift, *DRIFTS),
        quantiles=levels(kind, given.get("quantiles")),
    )


def levels(kind: Kind, value: Any) -> tuple[float, ...] | None:
    """Checked `quantiles`, sorted and each once."""
    if value is None:
        return None
    if kind not in QUANTILES:
        raise ValueError(f"a {kind} has no quantiles; use a {' or a '.join(QUANTILES)}")
    wanted = f"up to {MOST_LEVELS} levels between 0 and 1, such as [0.5, 0.99]"
    found = _floats("quantiles", value, wanted)
    if found.ndim > 1 or len(found) > MOST_LEVELS or not np.all((found > 0) & (found < 1)):
        _refuse("quantiles", value, wanted)
    return tuple(np.unique(found).tolist())


def describe(settings: EstimatorSettings) -> dict[str, Any]:
    """The keywords that give these settings, as JSON values, without `at` and `truth`."""
    ends = np.column_stack([settings.lower, settings.upper])
    keywords = {
        "c": "plugin" if settings.plugin else None if settings.c is None else settings.c.tolist(),
        "alpha": settings.alpha,
        "degree": settings.degree,
        "scaled": settings.scaled or None,
        "kernel": settings.kernel,
        "beta": settings.beta,
        "theta": settings.theta,
        "bounds": [[end if math.isfinite(end) else None for end in pair] for pair in ends.tolist()],
        "period": [period or None for period in settings.period.tolist()],
        "half_life": f"{np.format_float_positional(settings.half_life or 0, trim='-')}s"
        if settings.timed
        else settings.half_life,
        "budget": settings.budget,
        "drift": settings.drift or None,
        "quantiles": settings.quantiles,
    }
    return {name: value for name, value in keywords.items() if value is not None}


@lru_cache(maxsize=256)
def encode(settings: EstimatorSettings) -> bytes:
    """A line of JSON, then the numbers of `at` and `truth`."""
    arrays = [array for array in (settings.at, settings.truth) if array is not None]
    shapes = [array.shape for array in arrays]
    head = [settings.kind, settings.inputs, settings.covariates, describe(settings), shapes]
    line = json.dumps(head, separators=(",", ":")).encode()
    return b"".join([line, b"\n", *(array.tobytes() for array in arrays)])


@lru_cache(maxsize=256)
def decode(data: bytes) -> EstimatorSettings:
    """Undo `encode`, checking everything again. Equal bytes give the same object."""
    line, _, rest = data.partition(b"\n")
    try:
        kind, inputs, covariates, keywords, shapes = json.loads(line)
        values = np.frombuffer(rest)
        for name, shape in zip(("at", "truth"), shapes, strict=False):
            size = math.prod(map(int, shape))
            keywords[name], values = values[:size].reshape(shape), values[size:]
        if kind not in get_args(Kind) or not type(inputs) is type(covariates) is int:
            raise ValueError("the kind of estimator")
        settings = parse(kind, keywords)
        return settings.sized(inputs, covariates) if inputs else settings
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise StateError(f"the stored state is damaged (its settings: {error})") from error


def shared(settings: EstimatorSettings) -> EstimatorSettings:
    """The one object that all estimators with these settings use, so that caches serve them all."""
    return decode(encode(settings))


@lru_cache(maxsize=256)
def sized(settings: EstimatorSettings, inputs: int, covariates: int) -> EstimatorSettings:
    """The shared settings for a known number of inputs and covariates."""
    return shared(settings.sized(inputs, covariates))


def difference(ours: EstimatorSettings, theirs: EstimatorSettings) -> str:
    """The names of the settings that differ, if any, but for the levels that are read."""
    return ", ".join(
        field.name.replace("lower", "bounds").replace("upper", "bounds")
        for field in fields(EstimatorSettings)
        if field.name != "quantiles"
        and not np.array_equal(getattr(ours, field.name), getattr(theirs, field.name))
    )


def _refuse(keyword: str, value: object, wanted: str) -> NoReturn:
    raise ValueError(f"{keyword} is {value!r:.80}, but must be {wanted}")


def _floats(keyword: str, value: Any, wanted: str) -> Floats:
    try:
        array = np.asarray(value)
    except ValueError:
        _refuse(keyword, value, wanted)
    if array.dtype.kind not in "iuf" or not array.size:
        _refuse(keyword, value, wanted)
    return np.array(array, np.float64, order="C", ndmin=1)


def _number(keyword: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= value <= high:  # type: ignore[operator]
        _refuse(keyword, value, f"a number from {low:g} to {high:g}")
    return float(value)


def _whole(keyword: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        _refuse(keyword, value, f"a whole number from {low:,} to {high:,}")
    _number(keyword, value, low, high)
    return int(value)


def _constants(keyword: str, value: Any) -> Floats:
    wanted = 'a positive number, one for each input, or "plugin"'
    c = _floats(keyword, value, wanted)
    if c.ndim > 1 or not np.all((c >= 1 / LARGEST) & (c <= LARGEST)):
        _refuse(keyword, value, wanted)
    return c


def _beta(keyword: str, value: Any) -> tuple[float, float]:
    wanted = "a, or a pair (a, b), for beta_n = min(1, a n^-b), with 0 < a <= 1000 and 0 <= b <= 2"
    pair = _floats(keyword, value, wanted)
    pair = np.append(pair, 1.0) if pair.shape == (1,) else pair
    if pair.shape != (2,) or not (0 < pair[0] <= 1000 and 0 <= pair[1] <= 2):
        _refuse(keyword, value, wanted)
    return float(pair[0]), float(pair[1])


def _theta(keyword: str, value: Any) -> tuple[float, float]:
    wanted = "a pair (a, b), for theta_i = 1 - exp(-a i^-b), with 0 < a <= 3 and 0 < b <= 10"
    pair = _floats(keyword, value, wanted)
    if pair.shape != (2,) or not (0 < pair[0] <= 3 and 0 < pair[1] <= 10):
        _refuse(keyword, value, wanted)
    return float(pair[0]), float(pair[1])


def _points(keyword: str, value: Any) -> Floats:
    wanted = "finite points, shaped (m,) or (m, inputs)"
    at = _floats(keyword, value, wanted)
    if at.ndim > 2 or not np.all(np.abs(at) <= LARGEST):
        _refuse(keyword, value, wanted)
    if at.nbytes > MAX_STATE_BYTES // 14:
        raise ValueError(f"at holds {at.size:,} numbers; give at most {MAX_STATE_BYTES // 112:,}")
    return at.reshape(len(at), -1)


def _truth(kind: Kind, value: Any, at: Floats | None) -> Floats | None:
    if value is None or (callable(value) and at is None):
        return None
    if at is None:
        raise ValueError("truth is given as values, so at must give the points they belong to")
    if callable(value):
        value = value(at[:, 0].copy() if at.shape[1] == 1 else at.copy())
    varying = kind == "varying-coefficient"
    wanted = f"one finite {'list of coefficients' if varying else 'value'} for each point of at"
    truth = _floats("truth", value, f"a function, or {wanted}")
    if len(truth) != len(at) or truth.ndim != 1 + varying or not np.isfinite(truth).all():
        _refuse("truth", value, f"{wanted} ({len(at)} of them)")
    return truth


def _support(bounds: Any, period: Any) -> tuple[Floats, Floats, Floats]:
    """The lower and upper ends and the period, each of one entry or one per input."""
    ends = ends_of(bounds)
    periods = period if isinstance(period, list | tuple | np.ndarray) else [period]
    lengths = np.array([_number("period", p, 1 / LARGEST, LARGEST) if p else 0.0 for p in periods])
    if not len(lengths) or (len(ends) != len(lengths) and min(len(ends), len(lengths)) > 1):
        _refuse("period", period, "one number, or one for each input as in bounds")
    lower, upper, lengths = map(np.array, np.broadcast_arrays(ends[:, 0], ends[:, 1], lengths))
    for index in np.flatnonzero(lengths):
        low, high, length = lower[index], upper[index], lengths[index]
        low = low if np.isfinite(low) else high - length if np.isfinite(high) else 0.0
        if low + length == low or (np.isfinite(high) and not math.isclose(high - low, length)):
            _refuse("bounds", bounds, f"one period ({length:g}) apart for a circular input")
        lower[index], upper[index] = low, low + length
    return lower, upper, lengths


def ends_of(bounds: Any) -> Floats:
    """Checked `bounds` as rows of (low, high): one for all inputs, or one for each."""
    wanted = "(low, high) with low < high, or such a pair for each input; None or inf is no bound"
    try:
        pairs: list[Any] = [None] if bounds is None else list(bounds)
        if len(pairs) == 2 and not any(np.ndim(end) for end in pairs):
            pairs = [pairs]
        pairs = [(None, None) if pair is None or not len(pair) else pair for pair in pairs]
        filled = [
            (-math.inf if low is None else low, math.inf if high is None else high)
            for low, high in pairs
        ]
    except (TypeError, ValueError):
        _refuse("bounds", bounds, wanted)
    ends = _floats("bounds", filled, wanted)
    if ends.ndim != 2 or not np.all(ends[:, 0] < ends[:, 1]):
        _refuse("bounds", bounds, wanted)
    if np.any(np.isfinite(ends) & (np.abs(ends) > LARGEST)):
        _refuse("bounds", bounds, f"within {LARGEST:g} of zero")
    return ends


def _half_life(value: Any) -> tuple[float | None, bool]:
    """The half-life, and whether it is in seconds."""
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, np.timedelta64):
        seconds = float(value / np.timedelta64(1, "s"))
    elif isinstance(value, str):
        parts = re.findall(_DURATION_PART, value[:100])
        whole = len(value) <= 100 and re.fullmatch(f"(?:{_DURATION_PART})+", value)
        seconds = sum(float(size) * _SECONDS[unit] for size, unit in parts) if whole else 0
    else:
        return None if value is None else _number("half_life", value, 1, 1e15), False
    if not 1e-3 <= seconds <= 1e15:
        wanted = 'a number of observations, or a duration of 1 ms or more such as "90s" or "36h"'
        _refuse("half_life", value, wanted)
    return seconds, True
