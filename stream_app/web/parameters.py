"""Query strings, checked against the same types that the OpenAPI description is made from."""

import base64
import math
import re
from contextlib import suppress
from typing import Annotated, TypeVar, get_args, get_origin

import msgspec
from aiohttp import web
from msgspec import Meta

from estimators.keywords import MOST_LEVELS
from stream_app.config import ModelSettings
from stream_app.dates import UNITS, read_clock
from stream_app.engine.selection import HOUR
from stream_app.formats.limits import MAX_KEY_LENGTH, Unusable
from stream_app.formats.values import read_date
from stream_app.web.questions import Order, Rank
from stream_app.web.replies import Refusal

MAX_PAGE = 1000
MAX_POINTS = 1000
MAX_REQUEST_LINE = 64 << 10
# In a query, the plus of 10:00+02:00 arrives as a space.
_ZONE_WITHOUT_PLUS = re.compile(r"(:[0-9.]+) (?=[0-9]{2}:?[0-9]{2}$)")

Key = Annotated[str, Meta(max_length=MAX_KEY_LENGTH, description="The key, as it is.")]


class NoQuery(msgspec.Struct):
    pass


class KeysQuery(msgspec.Struct):
    search: Annotated[
        str, Meta(max_length=MAX_KEY_LENGTH, description="Text in the key, in any case.")
    ] = ""
    order: Annotated[Order, Meta(description="By name, or by a value, largest first.")] = "key"
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE, description="Keys on a page.")] = 100
    after: Annotated[str, Meta(description="The `next` of the page before.")] = ""


class PointsQuery(msgspec.Struct, kw_only=True):
    at: Annotated[
        list[str],
        Meta(
            max_length=MAX_POINTS,
            description="Points to estimate at: numbers or dates, with commas between coordinates.",
        ),
    ] = []
    quantile: Annotated[
        list[str],
        Meta(
            max_length=MOST_LEVELS,
            description="Levels between 0 and 1, in place of the model's `quantiles`.",
        ),
    ] = []


class CurveQuery(PointsQuery, kw_only=True):
    key: Key


class RowsQuery(CurveQuery, kw_only=True):
    coefficient: Annotated[
        int, Meta(ge=0, description="Which varying coefficient; 0 is the intercept.")
    ] = 0


Query = TypeVar("Query", bound=msgspec.Struct)


def read_query(request: web.Request, kind: type[Query]) -> Query:
    given: dict[str, object] = {}
    repeatable = {f.name for f in msgspec.structs.fields(kind) if _is_list(f.type)}
    for name in dict.fromkeys(request.query):
        values = request.query.getall(name)
        if name not in kind.__struct_fields__:
            known = ", ".join(kind.__struct_fields__) or "none"
            raise Refusal(400, f"Unknown parameter {name[:40]!r}. This path takes: {known}.")
        if name not in repeatable and len(values) > 1:
            raise Refusal(400, f'"{name}" is given {len(values)} times; give it once.')
        given[name] = values if name in repeatable else values[0]
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"{str(error).replace('$.', '')}. See /api/openapi.json.") from None


def _is_list(annotated: object) -> bool:
    return any(get_origin(each) is list for each in get_args(annotated))


def read_points(texts: list[str], model: ModelSettings) -> list[list[float]]:
    inputs, points = model.arguments[0], []
    for text in texts:
        try:
            pairs = zip(text.split(","), inputs, strict=True)
            point = [_read_coordinate(coordinate, name, model) for coordinate, name in pairs]
        except (ValueError, Unusable):
            point = []
        if not point or not all(map(math.isfinite, point)):
            form = ",".join(name.upper() for name in inputs)
            raise Refusal(
                400,
                f"at={text[:40]!r} is not a point. Write at={form} for each, in finite numbers"
                " or ISO dates.",
            )
        points.append(point)
    return points


def _read_coordinate(text: str, name: str, model: ModelSettings) -> float:
    """A number, a date as a record's would be read, or for an hour a time of day."""
    with suppress(ValueError):
        return float(text)
    if HOUR.fullmatch(name):
        clock = read_clock(text) if text else None
        return clock.hour + clock.minute / 60 + clock.second / 3600 if clock else math.nan
    per_second = UNITS.get(model.time_format or "", 1) if name == model.time else 1
    return per_second * read_date(_ZONE_WITHOUT_PLUS.sub(r"\1+", text), model.timezone)


def read_levels(texts: list[str], model: ModelSettings) -> list[float]:
    if texts and not model.has_quantiles:
        raise Refusal(
            400,
            f'Model "{model.name}" has no quantiles. Only a quantile-regression has them, or a'
            " density of one input.",
        )
    levels = []
    for text in texts:
        try:
            level = float(text)
        except ValueError:
            level = math.nan
        if not 0 < level < 1:
            raise Refusal(
                400,
                f"quantile={text[:40]!r} is not a level. Give one number between 0 and 1 each"
                " time, as in quantile=0.5&quantile=0.99.",
            )
        levels.append(level)
    return levels


def write_cursor(order: Order, rank: Rank) -> str:
    return base64.urlsafe_b64encode(msgspec.msgpack.encode((order, rank))).decode()


def read_cursor(order: Order, text: str) -> Rank:
    try:
        of, rank = msgspec.msgpack.decode(base64.urlsafe_b64decode(text), type=tuple[Order, Rank])
        if of == order and math.isfinite(rank[0]):
            return rank
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    raise Refusal(400, '"after" must be the "next" of a page in the same order.')
