"""Two ids with one estimates topic."""

import asyncio

import pytest
from typer.testing import CliRunner

from stream_app.commands import app
from stream_app.config import load_settings
from stream_app.errors import UserError
from stream_app.formats.columns import Fields
from stream_app.kafka import rivals
from stream_app.kafka.cluster import Cluster
from stream_app.wire.catalog import AddModel, Catalog, Publish

MODEL = {"name": "m", "estimator": "density", "x": "x", "c": 0.3, "at": [0.5]}
ADD = AddModel({"name": "m"}, Fields(), {})


def check(deployment):
    done = CliRunner().invoke(app, ["check", "--config", str(deployment.config)])
    return str(done.exception or "")


def test_a_second_id_is_refused_a_model_name_until_the_first_has_stopped(deploy):
    first, second = deploy([MODEL]), deploy([MODEL])
    worker = first.start_worker().wait_until_ready()
    assert check(second) == ""

    second.topics["estimates"] = first.topics["estimates"]
    second.configure([MODEL | {"name": "another"}])
    assert check(second) == ""

    second.configure([MODEL])
    refusal = f'Id "{first.id}" is running, and publishes a model "m"'
    assert refusal in check(second) and refusal in second.start_worker("b").last_words()
    assert check(first) == ""
    assert f"{second.id}-models" not in second.admin.list_topics().topics

    worker.stop()
    assert check(second) == ""


@pytest.mark.parametrize(
    ("ours", "theirs", "snapshot", "is_refused"),
    [
        ([], [ADD], b"m/k", True),
        ([], [ADD], b"more/k", False),
        ([ADD], [ADD], b"m/k", False),
        ([ADD, "publish"], [ADD, "publish"], b"m/k", False),
        (["publish", ADD], [ADD, "publish"], b"more/k", True),
    ],
)
def test_ids_of_the_release_that_did_not_record_its_topic(
    deploy, monkeypatch, ours, theirs, snapshot, is_refused
):
    """Those that ran side by side go on, with a warning. A newcomer is judged by the snapshots."""
    deployment = deploy([MODEL], partitions=0)
    kafka = load_settings(deployment.config).kafka
    deployment.create_topic(kafka.estimates, 1)
    (producer := deployment.producer()).produce(kafka.estimates, b"{}", snapshot)
    producer.flush()

    def catalog_of(events):
        catalog = Catalog()
        for offset, event in enumerate(events, 1):
            catalog.apply(offset, Publish(kafka.estimates) if event == "publish" else event)
        return catalog

    async def judge():
        monkeypatch.setattr(
            rivals, "_running_ids", lambda _: asyncio.sleep(0, {"old": catalog_of(theirs)})
        )
        async with Cluster.connect(kafka) as cluster:
            return await rivals.refuse_rivals(cluster, catalog_of(ours), ["m"])

    if is_refused:
        with pytest.raises(UserError, match='Id "old" is running'):
            asyncio.run(judge())
    else:
        [doubt] = asyncio.run(judge())
        assert 'Id "old" also runs a model "m"' in doubt
