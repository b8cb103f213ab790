"""What is published about the API, the messages and the metrics matches the code."""

import json
import re

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from stream_app.formats.columns import Fields
from stream_app.formats.observations import ObservationDecoder
from stream_app.formats.records import Records
from stream_app.web.openapi import describe_api
from stream_app.wire.schemas import observation_schema, published_schemas
from stream_app.worker.metrics import GAUGES, Metrics, Status
from tests.programs import REPOSITORY

DOCS = REPOSITORY / "docs"


def test_the_openapi_description_is_valid_and_the_manual_has_its_paths():
    description = json.loads(json.dumps(describe_api()))
    validate(description)
    manual = (DOCS / "http.md").read_text()
    assert [path for path in description["paths"] if f"`{path}`" not in manual] == []


def test_the_published_schemas_are_current():
    committed = {path.name: path.read_text() for path in (DOCS / "schemas").iterdir()}
    assert committed == published_schemas(), "run: python -m stream_app.wire.schemas docs/schemas"
    for text in committed.values():
        Draft202012Validator.check_schema(json.loads(text))


@pytest.mark.parametrize(
    ("value", "sound"),
    [
        ({"x": 1, "a": {"b": 2.5}, "site": "north"}, True),
        ({"x": [1, None], "a.b": "2", "site": 7, "other": [[{}]]}, True),
        ({"x": "2027-01-02T10:00:00Z", "a": 3}, True),
        ({}, True),
        ({"x": {"value": 1}}, False),
        ({"x": [[1]]}, False),
        ({"a": {"b": {}}}, False),
        ({"site": "s" * 513}, False),
        ([{"x": 1}], False),
    ],
)
def test_the_observation_schema_agrees_with_the_decoder(value, sound):
    fields = Fields(("a.b", "x"), ("site",))
    rejects = ObservationDecoder(fields).decode(Records.of([(None, json.dumps(value).encode())]))[1]
    assert (
        Draft202012Validator(observation_schema(fields)).is_valid(value) == sound == (not rejects)
    )


def test_the_manual_lists_each_metric_with_its_type_labels_and_meaning():
    metrics = Metrics(["m"], 1, lambda: Status([], {}, {}, 0, 0, 0, 0, 0))
    labels = {f"livecurve_{name}": names for name, (names, _) in GAUGES.items()}
    labels |= {m._name: m._labelnames for m in vars(metrics).values() if hasattr(m, "_labelnames")}
    expected = {
        f"| `{family.name}{'_total' * (family.type == 'counter')}` | {family.type}"
        f" | {', '.join(labels[family.name])} | {family.documentation} |"
        for family in metrics.registry.collect()
        if family.name.startswith("livecurve_")
    }
    listed = re.findall(r"^\| `livecurve_.*", (DOCS / "metrics.md").read_text(), re.MULTILINE)
    assert set(listed) == expected
