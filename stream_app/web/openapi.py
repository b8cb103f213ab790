"""The OpenAPI description, made from the operations' own types and docstrings."""

import re
from importlib.metadata import version
from typing import Any, get_type_hints

import msgspec

from stream_app.web.api import OPERATIONS, Operation
from stream_app.web.replies import Problem

_ERRORS = {
    "400": "A parameter is wrong.",
    "401": "The token is missing or wrong.",
    "403": "The worker has no token, and was not addressed as localhost.",
    "404": "No such model or key.",
    "429": "Too many queries are waiting.",
    "503": "The key's shard is recovering or moving, or its owner cannot be reached.",
}


def describe_api() -> dict[str, Any]:
    replies = [get_type_hints(operation.run)["return"] for operation in OPERATIONS]
    (problem, *schemas), components = msgspec.json.schema_components(
        [Problem, *replies], ref_template="#/components/schemas/{name}"
    )
    errors = {status: _response(meaning, problem) for status, meaning in _ERRORS.items()}
    paths: dict[str, Any] = {}
    for operation, schema in zip(OPERATIONS, schemas, strict=True):
        paths[operation.path] = {
            "operationId": operation.run.__name__,
            "summary": operation.run.__doc__,
            "parameters": _parameters(operation),
            "responses": {"200": _response("The answer.", schema), **errors},
        }
    paths["/metrics"] = _plain("Prometheus metrics.") | {"operationId": "get_metrics"}
    paths["/metrics"]["responses"] |= {status: errors[status] for status in ("401", "403")}
    paths["/healthz"] = _plain("The process answers.") | {"operationId": "healthz", "security": []}
    paths["/readyz"] = _plain("In the group, in touch with Kafka, and recovered.")
    paths["/readyz"] |= {"operationId": "readyz", "security": []}
    paths["/readyz"]["responses"]["503"] = _response("Not ready.", {"type": "string"}, "text/plain")
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "livecurve",
            "version": version("livecurve"),
            "description": "Read-only. Any worker answers for any key.",
        },
        "security": [{"token": []}, {}],
        "paths": {path: {"get": described} for path, described in paths.items()},
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    _, components = msgspec.json.schema_components([operation.query])
    query = components[operation.query.__name__]
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", operation.path)
    ]
    return in_path + [
        {
            "name": name,
            "in": "query",
            "required": name in query["required"],
            "description": schema.pop("description"),
            "schema": schema,
        }
        for name, schema in query["properties"].items()
    ]


def _plain(summary: str) -> dict[str, Any]:
    success = _response("The answer.", {"type": "string"}, "text/plain")
    return {"summary": summary, "responses": {"200": success}}


def _response(meaning: str, schema: Any, media: str = "application/json") -> dict[str, Any]:
    return {"description": meaning, "content": {media: {"schema": schema}}}
