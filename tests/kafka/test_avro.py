from tests.kafka.harness import eventually
from tests.schema_registry import StandInRegistry, frame, framed, record

OLD = record("Reading", x="double")
NEW = record("Reading", note=["null", "string"], x="float")


def test_avro_records_wait_out_a_registry_outage_and_count_once(deploy):
    with StandInRegistry() as registry:
        registry.add(1, OLD)
        registry.add(2, NEW)
        models = [{"name": "m", "estimator": "density", "x": "x"}]
        deployment = deploy(models, avro={"url": registry.url})
        worker = deployment.start_worker()
        deployment.produce(
            [("a", framed(1, OLD, {"x": x})) for x in range(100)] + [("a", {"x": 1})]
        )
        deployment.wait_for_counts({("m", "a"): 101})

        registry.fault = (503, "")
        newer = [("a", framed(2, NEW, {"note": "n", "x": x})) for x in range(50)]
        deployment.produce([*newer, ("a", frame(9))])
        eventually(
            lambda: worker.metric("livecurve_schema_registry_failures_total") >= 3, "retries"
        )
        assert worker.metric("livecurve_dead_letters_total") == 0
        assert deployment.counts() == {("m", "a"): 101}

        registry.fault = None
        deployment.wait_for_counts({("m", "a"): 151})
        (letter,) = deployment.dead_letters()
        assert dict(letter.headers())["detail"] == b"schema 9 is not in the registry"
        assert worker.log.read_text().count("Records wait for it") == 1
