"""The ACLs of docs/clusters.md against Kafka's own authorizer: enough, and each one needed."""

import asyncio
import re

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from confluent_kafka.admin import AclBinding, AclBindingFilter
from typer.testing import CliRunner

from stream_app.commands import app
from stream_app.config import load_settings
from stream_app.kafka.cluster import Cluster
from tests.kafka.harness import Deployment, eventually
from tests.kafka.secure_broker import PASSWORD
from tests.manual import DOCS

MODEL = {"name": "m", "estimator": "density", "x": "x", "c": 0.3, "at": [0.5]}
KINDS = {"Topic": "TOPIC", "Group": "GROUP", "Transactional": "TRANSACTIONAL_ID"}


def documented(who, deployment):
    """The manual's rows for `who`, as (kind, name, pattern, operation)."""
    names = {role.replace("_", "-"): topic for role, topic in deployment.topics.items()}
    names["observations-dead-letters"] = names["dead-letters"]
    table = (DOCS / "clusters.md").read_text().split("## ACLs")[1].split("\n## ")[0]
    whose, acls = "", []
    for user, resource, operations in re.findall(r"(?m)^\|(.*)\|(.*)\|(.*)\|$", table):
        if who in (whose := user.strip() or whose):
            kind = next(KINDS[word] for word in KINDS if resource.strip().startswith(word))
            acls += [
                (
                    kind,
                    names.get(name, name.replace("<id>", deployment.id)),
                    "PREFIXED" if "prefix" in resource else "LITERAL",
                    operation.replace("Configs", "_Configs").upper(),
                )
                for name in re.findall("`(.*?)`", resource)
                for operation in re.findall(r"[A-Z]\w+", operations)
            ]
    assert acls
    return acls


def grant(deployment, acls):
    """Give Bob these ACLs and no others."""
    admin = deployment.admin
    bobs = AclBindingFilter("ANY", None, "ANY", "User:bob", None, "ANY", "ANY")
    bindings = [AclBinding(*acl[:3], "User:bob", "*", acl[3], "ALLOW") for acl in acls]
    admin.delete_acls([bobs])[bobs].result()
    for created in admin.create_acls(bindings).values():
        created.result()
    eventually(lambda: set(admin.describe_acls(bobs).result()) == set(bindings), "the ACLs")


def livecurve(deployment, *arguments):
    done = CliRunner().invoke(app, [*arguments, "--config", str(deployment.config)])
    return done.output + str(done.exception or "")


@pytest.fixture
def bobs(secure, tmp_path):
    login = secure.login | {"sasl": "PLAIN", "username": "bob", "password": PASSWORD}
    with Deployment(secure.plain, tmp_path, [MODEL], kafka=login) as deployment:
        # Out from under the id's prefix, whose ACLs would cover them.
        deployment.topics = {role: f"of-{topic}" for role, topic in deployment.topics.items()}
        deployment._subscriber.topic = deployment.topics["estimates"]
        deployment.configure([MODEL])
        deployment.create_topic(deployment.topics["observations"], 1)
        yield deployment


def test_check_names_each_acl_that_is_taken_away(bobs):
    acls = documented("Workers", bobs)
    grant(bobs, acls)
    assert "ACL" not in livecurve(bobs, "check")
    for acl in acls:
        kind, name, _, operation = acl
        grant(bobs, [other for other in acls if other != acl])
        found = livecurve(bobs, "check")
        if (name, operation) == (bobs.topics["observations"], "CREATE"):  # it exists
            assert "ACL" not in found
        else:
            lacking = rf'{operation.replace("_", "")}(, \w+)* on {kind.replace("_", " ")} "{name}'
            assert re.search(lacking, found, re.IGNORECASE), found
            assert ("would lack ACLs" in found) == (operation != "DELETE")
    assert not [name for name in bobs.admin.list_topics().topics if f"{bobs.id}-routed" in name]


def test_the_documented_acls_are_enough_and_check_disturbs_no_worker(bobs, tmp_path):
    (data := tmp_path / "data.csv").write_text("k,x\na,0.5\nb,0.5\n")
    grant(bobs, documented("`send`", bobs))
    livecurve(bobs, "send", str(data), "--key", "k")
    bobs.produce([("a", b"{")])

    grant(bobs, documented("Workers", bobs))
    worker = bobs.start_worker()
    bobs.wait_for_counts({("m", "a"): 1, ("m", "b"): 1})
    assert "agrees with these settings" in livecurve(bobs, "check")
    assert "Nothing to accept" in livecurve(bobs, "resume")
    assert "will delete" in livecurve(bobs, "delete", "--model", "m", "--key", "b")
    bobs.produce([("a", {"x": 0.5})])
    bobs.wait_for_counts({("m", "a"): 2})
    assert len(bobs.dead_letters()) == 1

    async def purge():
        async with Cluster.connect(load_settings(bobs.config).kafka) as cluster:
            routed = TopicPartition(cluster.kafka.routed, 0)
            return await cluster.admin.delete_records({routed: RecordsToDelete(0)})

    assert list(asyncio.run(purge()).values()) == [0]
    worker.stop()
    log = worker.log.read_text()
    assert "starts over" not in log and log.count("Serving") == 1, log

    grant(bobs, documented("`watch`", bobs))
    assert "m/a  n=2" in livecurve(bobs, "watch", "--once")
