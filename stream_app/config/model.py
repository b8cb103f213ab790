"""One `[[model]]` table: which rows count, how they are keyed, and which estimator they feed."""

import hashlib
import json
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    model_validator,
)

from stream_app.config.conditions import Condition, intervals
from stream_app.dates import NAMED_FORMATS, check_pattern
from stream_app.kinds import ARGUMENTS, Kind


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _decodable(name: str) -> str:
    if any(character in '"\\' or character < " " for character in name):
        raise ValueError("a field's name cannot have a quote, a backslash or a control character")
    return name


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError('is not a time zone; use a name such as "Europe/Berlin"') from None
    return name


def _known_time_format(name: str) -> str:
    if name not in NAMED_FORMATS:
        try:
            check_pattern(name)
        except ValueError as error:
            raise ValueError(f"{error}, nor one of {', '.join(NAMED_FORMATS)}") from None
    return name


FieldName = Annotated[str, Field(min_length=1), AfterValidator(_decodable)]
FieldNames = Annotated[tuple[FieldName, ...], BeforeValidator(_as_list), Field(max_length=64)]
Sentinels = Annotated[tuple[FiniteFloat, ...], BeforeValidator(_as_list)]
TimeZone = Annotated[str, AfterValidator(_known_zone)]
TimeFormat = Annotated[str, AfterValidator(_known_time_format)]


class ModelSettings(BaseModel):
    """Settings not named here are the estimator's keywords, which the library checks."""

    model_config = ConfigDict(extra="allow", frozen=True)

    name: str = Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9._-]*$", max_length=100)
    estimator: Kind
    x: FieldNames
    y: FieldNames = ()
    u: FieldNames = ()
    weight: FieldName | None = None
    key: FieldNames | None = None
    where: dict[FieldName, Condition] = {}
    time: FieldName | None = None
    time_format: TimeFormat | None = None
    timezone: TimeZone = "UTC"
    missing: Sentinels = ()
    backfill: bool = False

    @model_validator(mode="after")
    def _has_its_arguments(self) -> Self:
        for setting in ("x", "y", "u"):
            needed = setting in ARGUMENTS[self.estimator]
            if needed != bool(getattr(self, setting)):
                verdict = "needs" if needed else "takes no"
                raise ValueError(f'a {self.estimator} model {verdict} "{setting}"')
        if len(self.y) > 1:
            raise ValueError('"y" is one field; add a model for each response')
        if self.estimator == "density" and "quantiles" in self.keywords and not self.has_quantiles:
            raise ValueError(f'"quantiles" needs a density of one input, not of {len(self.x)}')
        for name, condition in self.where.items():
            if name.startswith("hour(") and any(each.is_period for each in intervals(condition)):
                raise ValueError(f'where compares "{name}" with a date; give hours from 0 to 24')
        return self

    @property
    def arguments(self) -> list[tuple[str, ...]]:
        """The fields of each argument of the estimator's `update`."""
        return [getattr(self, setting) for setting in ARGUMENTS[self.estimator]]

    @property
    def keywords(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def forgets_by_time(self) -> bool:
        return isinstance((self.model_extra or {}).get("half_life"), str)

    @property
    def has_quantiles(self) -> bool:
        is_margin = self.estimator == "density" and len(self.x) == 1
        return is_margin or self.estimator == "quantile-regression"

    @property
    def changeable(self) -> set[str]:
        """The settings that only say how a state is read, and so may change while it is kept."""
        keywords = self.keywords
        recursive = "c" in keywords or len(self.arguments[0]) > 2
        sums_at_points = recursive and self.estimator != "nearest-neighbor"
        return {"quantiles"} if sums_at_points or "truth" in keywords else {"quantiles", "at"}

    @property
    def definition(self) -> dict[str, Any]:
        """All that gives stored state its meaning, or says how it is read, as JSON values."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"backfill"})

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.definition, sort_keys=True).encode()).hexdigest()[:16]
