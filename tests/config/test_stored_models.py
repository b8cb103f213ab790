"""Which configurations a worker accepts for a model that has state."""

from types import SimpleNamespace

import pytest

from stream_app.config import model_settings
from stream_app.engine import Model, fields_of
from stream_app.errors import UserError
from stream_app.kafka.catalog_topic import CatalogTopic
from stream_app.wire.catalog import AddModel, DropModel

BASE = {"name": "m", "estimator": "density", "x": ["v"]}
ID = 1_800_000_000_000_000_001


def check(stored, where):
    catalog_topic, model = (
        CatalogTopic(SimpleNamespace(kafka=None)),
        model_settings(**BASE, where=where),
    )
    catalog_topic.catalog.apply(0, AddModel(stored, fields_of(model), {}))
    catalog_topic.check_models([model])


@pytest.mark.parametrize(
    ("given", "rounded", "fingerprint"),
    [
        (ID, [1.8e18], "6bc7bb069f903503"),
        ({"min": 1700000000123456789}, {"min": 1.7000000001234568e18}, "c12b84daad71683a"),
        ({"max": 2**63 - 1}, {"max": 9.223372036854776e18}, "55af8ef78bfdd9a9"),
    ],
)
def test_a_where_that_version_0_1_rounded_is_the_same_model(given, rounded, fingerprint):
    stored = BASE | {"where": {"id": rounded}}
    check(stored, {"id": given})
    assert Model(model_settings(**stored)).fingerprint == fingerprint
    for other in ({"id": ID + 1000}, {"id": [ID, 7]}, {"id": {"min": ID}}, {"di": given}, {}):
        with pytest.raises(UserError, match="has state built with where"):
            check(stored, other)


@pytest.mark.parametrize("first", [ID, -ID, 2**53 + 1])
def test_an_integer_that_was_stored_whole_may_not_change(first):
    stored = model_settings(**BASE, where={"id": first}).definition
    check(stored, {"id": first})
    with pytest.raises(UserError, match="has state built with where"):
        check(stored, {"id": first + 1})


def catalog_with(first):
    catalog_topic, model = CatalogTopic(SimpleNamespace(kafka=None)), model_settings(**first)
    catalog_topic.catalog.apply(0, AddModel(model.definition, fields_of(model), {}))
    return catalog_topic


def test_how_a_state_is_read_may_change_and_change_back_within_a_generation():
    first = BASE | {"at": [1, 2]}
    catalog_topic = catalog_with(first)
    catalog = catalog_topic.catalog
    assert not catalog_topic.changes([model_settings(**BASE, at=[1.0, 2.0])])
    for offset, later in enumerate([BASE | {"quantiles": [0.5]}, BASE | {"at": [3]}, first], 1):
        models = [model_settings(**later)]
        catalog_topic.check_models(models)
        catalog.apply(offset, change := catalog_topic.changes(models)["m"])
        assert catalog.definitions == {0: later} and catalog.models[0].definition == first
        assert not catalog_topic.changes(models)
    catalog.apply(4, DropModel(0))
    catalog.apply(5, change)  # from a worker that had not heard of the deletion
    assert not catalog.definitions


@pytest.mark.parametrize(
    "first",
    [
        {"c": 0.3, "at": [1]},
        {"c": "plugin"},
        {"truth": [0.5], "at": [1]},
        {"x": ["a", "b", "c"], "at": [[1, 1, 1]]},
    ],
)
def test_points_that_a_state_rests_on_may_not_change(first):
    later = model_settings(**BASE | first | {"at": [[2] * len(first.get("x", "v"))]})
    with pytest.raises(UserError, match=r"has state built with (the default )?at"):
        catalog_with(BASE | first).check_models([later])
