"""Layer the sources of settings, and turn a failed check into one line that names the setting."""

import difflib
import tomllib
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import EnvSettingsSource, SettingsError

from stream_app.config.model import ModelSettings
from stream_app.config.settings import SECRETS, SchemaRegistrySettings, Settings
from stream_app.errors import UserError


class _Variables(Settings):
    avro: SchemaRegistrySettings = SchemaRegistrySettings()


def load_settings(path: Path | None = None, **flags: Any) -> Settings:
    """Read the settings. Flags come by section, and None means not given.

    >>> load_settings(kafka={"brokers": "kafka:9092", "id": None}).kafka.id
    'livecurve'
    """
    try:
        from_file = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        layers = (from_file, EnvSettingsSource(_Variables)(), flags)
        given: dict[str, Any] = reduce(_overlay, map(_without_aliases, layers))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None
    except SettingsError as error:
        raise UserError(f"LIVECURVE_* variables: {error}; write lists as JSON.") from None
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise UserError(f"{path or 'settings'}: {_explain(error, given)}") from None


def model_settings(**given: Any) -> ModelSettings:
    try:
        return ModelSettings(**given)
    except ValidationError as error:
        raise UserError(_explain(error, given)) from None


def _without_aliases(layer: dict[str, Any]) -> dict[str, Any]:
    """`[avro]` is another name for `[registry]`."""
    others = {name: value for name, value in layer.items() if name != "avro"}
    return _overlay({"registry": layer["avro"]}, others) if "avro" in layer else layer


def _overlay(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for spelling, value in above.items():
        name = spelling.lstrip("_")  # LIVECURVE_KAFKA__ID, a common spelling, gives "_id"
        if isinstance(value, dict) and isinstance(merged.get(name, {}), dict):
            merged[name] = _overlay(merged.get(name, {}), value)
        elif value is not None:
            merged[name] = value
    return merged


def _explain(error: ValidationError, given: dict[str, Any]) -> str:
    fault = error.errors()[0]
    path = [str(step) for step in fault["loc"] if "[" not in str(step)]
    owner = ""
    if path[:1] == ["model"] and len(path) > 1:
        table = given["model"][int(path[1])] if "model" in given else {}
        name = table.get("name") if isinstance(table, dict) else None
        owner = f'model "{name}": ' if name else f"model number {int(path[1]) + 1}: "
        path = path[2:]
    setting = ".".join(path)
    if fault["type"] == "extra_forbidden":
        return f'{owner}unknown setting "{setting}".{_suggest(path)}'
    if fault["type"] == "missing":
        return f'{owner}"{setting}" is required.'
    cause = fault["msg"].removeprefix("Value error, ")
    if setting and not isinstance(fault["input"], dict) and not SECRETS & set(path):
        setting += f" = {fault['input']!r}"
    return f"{owner}{setting}: {cause}." if setting else f"{owner}{cause}."


def _suggest(path: list[str]) -> str:
    known = Settings.model_fields
    if len(path) > 1:
        known = getattr(known[path[0]].annotation, "model_fields", {}) if path[0] in known else {}
    if close := difflib.get_close_matches(path[-1], known, n=1):
        return f' Did you mean "{close[0]}"?'
    return f" The settings here are {', '.join(known)}." if known else ""
