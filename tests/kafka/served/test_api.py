import json
import urllib.error
import urllib.request
from urllib.parse import quote

import jsonschema
import pytest

from stream_app.web.api import OPERATIONS
from stream_app.web.openapi import describe_api
from tests.kafka.served.fleet import BEARER, KEYS, MODELS, SCRIPT, TOKEN, WORN, key_path
from tests.programs import REPOSITORY


def test_either_worker_gives_every_key_as_it_was_published(fleet):
    fleet.settle()
    for model, key in [*(("winds", key) for key in KEYS), *((m["name"], WORN) for m in MODELS)]:
        published = fleet.latest[model, key]
        for worker in fleet.pair:
            assert fleet.ask(key_path(model, key), worker) == (200, published)
        assert fleet.ask(f"/api/models/{model}/snapshot?key={quote(key)}") == (200, published)


def test_a_slash_in_a_key_needs_no_escape(fleet):
    assert fleet.ask(f"/api/models/power/keys/{quote(SCRIPT)}")[1]["key"] == SCRIPT


def test_published_snapshots_follow_the_published_schema(fleet):
    schema = json.loads((REPOSITORY / "docs/schemas/snapshot.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    for model in MODELS:
        snapshot = fleet.latest[model["name"], WORN]
        validator.validate(snapshot)
        assert not validator.is_valid(snapshot | {"estimate": ["1"]})


def test_at_evaluates_on_whichever_worker_is_asked(fleet):
    whole = fleet.ask(key_path("surface", "T01"))[1]
    known = [place for place, value in enumerate(whole["estimate"]) if value is not None]
    places = known[len(known) // 2 :][:2]
    query = "&".join("at={},{}".format(*whole["points"][place]) for place in places)
    for worker in fleet.pair:
        found = fleet.ask(f"{key_path('surface', 'T01')}?{query}&at=1e9,0", worker)[1]
        assert found["points"][:2] == [whole["points"][place] for place in places]
        expected = [whole["estimate"][place] for place in places]
        assert found["estimate"][:2] == pytest.approx(expected, rel=0.01)
        assert found["estimate"][2] is None


def test_the_most_points_allowed_fit_in_a_request(fleet):
    query = "&".join(["at=10.123456789012345,10.123456789012345"] * 1000)
    for worker in fleet.pair:
        assert len(fleet.ask(f"{key_path('surface', 'T01')}?{query}", worker)[1]["points"]) == 1000


@pytest.mark.parametrize("order", ["key", "n", "cmse", "drift"])
def test_pages_hold_every_key_once_and_in_order(fleet, order):
    fleet.settle()
    found, after = [], ""
    for turn in range(4):
        path = f"/api/models/power/keys?order={order}&limit=3&after={after}"
        page = fleet.ask(path, fleet.pair[turn % 2])[1]
        assert (page["total"], page["missing_shards"]) == (len(KEYS), [])
        found, after = found + page["keys"], page["next"]
    assert after is None
    assert sorted(entry["key"] for entry in found) == sorted(KEYS)
    values = [entry[order] for entry in found]
    assert values == sorted(values, reverse=order != "key")


def test_search_is_for_plain_text_in_any_case(fleet):
    def search(text):
        page = fleet.ask(f"/api/models/power/keys?search={quote(text)}")[1]
        return [entry["key"] for entry in page["keys"]], page["total"]

    assert search("/Ü") == ([SCRIPT], 1)
    assert search(".") == ([".."], 1)
    assert search("nothing") == ([], 0)


def test_rows_ascend_and_hold_the_chosen_coefficient(fleet):
    snapshot = fleet.ask(key_path("effects", "T02"))[1]
    rows = fleet.ask("/api/models/effects/rows?key=T02&coefficient=1")[1]["rows"]
    assert [row["x"] for row in rows] == sorted(snapshot["points"])
    assert [row["upper"] for row in rows] == [pair[1] for pair in snapshot["upper"]]


def test_rows_keep_the_points_asked_for_in_their_order_under_their_inputs_names(fleet):
    rows = fleet.ask("/api/models/surface/rows?key=T02&at=9,3&at=5,7")[1]["rows"]
    assert [(row["wind"], row["celsius"]) for row in rows] == [(9, 3), (5, 7)]
    assert rows[0]["estimate"] > rows[1]["estimate"]


def test_any_level_can_be_asked_of_either_worker(fleet):
    query = "quantile=0.9999999&quantile=0.1"
    for worker in fleet.pair:
        fan = fleet.ask(f"{key_path('fan', 'T01')}?{query}&at=8", worker)[1]
        assert list(fan["quantile_curves"]) == ["0.1", "0.9999999"]
        # The noise has a standard deviation of 120, and the temperature adds a little.
        assert fan["estimate"][0] - fan["quantile_curves"]["0.1"][0] == pytest.approx(160, abs=25)
        assert fan["quantile_upper"]["0.9999999"] == [None]
        [row] = fleet.ask(f"/api/models/fan/rows?key=T01&{query}&at=8", worker)[1]["rows"]
        assert [row["quantile_0.1"]] == [row["fan_lower"]] == fan["quantile_curves"]["0.1"]
        assert [row["quantile_lower_0.1"]] == fan["quantile_lower"]["0.1"]
        for route in ("snapshot", "rows"):
            density = fleet.ask(f"/api/models/winds/{route}?key=T01&{query}", worker)[1]
            assert density["quantiles"]["0.1"] == pytest.approx(3.24, abs=0.15)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("powr/keys", 404, "The models are: power, winds"),
        ("power/keys/T99", 404, 'no key "T99"'),
        ("power/keys/T01?at=1,2", 400, "Write at=WIND "),
        ("surface/keys/T01?at=1", 400, "Write at=WIND,CELSIUS "),
        ("power/keys/T01?at=nan", 400, "finite"),
        ("power/keys/T01?" + "at=1&" * 1001, 400, "1000"),
        ("power/keys/T01?At=1", 400, "This path takes: at"),
        ("power/keys/T01?quantile=0.5", 400, '"power" has no quantiles'),
        ("fan/keys/T01?quantile=99", 400, "quantile='99' is not a level"),
        ("winds/snapshot?key=T01&quantile=nan", 400, "between 0 and 1"),
        ("fan/rows?key=T01&quantile=0.1,0.9", 400, "quantile=0.5&quantile=0.99"),
        ("fan/keys/T01?" + "quantile=0.5&" * 102, 400, "101"),
        ("power/keys?limit=1001", 400, "1000"),
        ("power/keys?limit=1&limit=2", 400, "give it once"),
        ("power/keys?order=size", 400, "order"),
        ("power/keys?after=%C3%BC", 400, '"next"'),
        ("power/snapshot", 400, "key"),
        ("effects/rows?key=T01&coefficient=2", 400, "0 (intercept), 1 (celsius)"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why(fleet, path, status, cause):
    found, problem = fleet.ask(f"/api/models/{path}")
    assert found == status and cause in problem["error"]


def test_answers_follow_the_openapi_description(fleet):
    description = fleet.ask("/api/openapi.json")[1]
    assert description == json.loads(json.dumps(describe_api()))
    for operation in OPERATIONS:
        path = operation.path.format(model="power", key="T01")
        status, body = fleet.ask(path + "?key=T01" * ("key" in operation.query.__struct_fields__))
        assert status == 200
        content = description["paths"][operation.path]["get"]["responses"]["200"]["content"]
        schema = content["application/json"]["schema"] | {"components": description["components"]}
        jsonschema.Draft202012Validator(schema).validate(body)


def test_estimates_and_metrics_need_the_token_and_probes_do_not(fleet):
    worker = fleet.pair[0]
    for path in ["/metrics", *(each.path.format(model="power", key="T01") for each in OPERATIONS)]:
        for given in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}):
            assert worker.get(path, given)[0] == 401
    assert [worker.get(path)[0] for path in ("/", "/healthz", "/readyz")] == [200, 200, 200]
    assert TOKEN not in worker.log.read_text()


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_the_api_is_read_only(fleet, method):
    request = urllib.request.Request(fleet.pair[0].url + key_path("power", "T01"), None, BEARER)
    request.method = method
    with pytest.raises(urllib.error.HTTPError, match="405"):
        urllib.request.urlopen(request)
