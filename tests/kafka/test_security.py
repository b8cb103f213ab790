"""The main job over TLS, on a local broker with a listener for each way of logging in."""

import pytest
from typer.testing import CliRunner

from stream_app.client import Client, UserError
from stream_app.commands import app
from stream_app.config import KafkaSettings
from stream_app.local_broker import LocalBroker
from tests.kafka.harness import Deployment, eventually
from tests.kafka.secure_broker import PASSWORD, SCRAM


def test_the_main_job_over_scram_and_tls(secure, tmp_path):
    (secret := tmp_path / "password").write_text(PASSWORD + "\n")
    (data := tmp_path / "data.csv").write_text("\n".join(["k,x", *(f"a,{x}" for x in range(500))]))
    settings = {"kafka": secure.login | {"password_file": str(secret)}, "log": {"level": "debug"}}
    model = {"name": "m", "estimator": "density", "x": "x"}
    with Deployment(secure.plain, tmp_path, [model], partitions=0, **settings) as deployment:
        worker = deployment.start_worker()

        def livecurve(*arguments):
            arguments = [*arguments, "--config", str(deployment.config)]
            return CliRunner().invoke(app, arguments, catch_exceptions=False).output

        livecurve("send", str(data), "--key", "k")
        deployment.wait_for_counts({("m", "a"): 500})
        assert "m/a  n=500" in livecurve("watch", "--once")
        assert "takes 500 of 500 rows" in livecurve("check")
        assert PASSWORD not in worker.log.read_text()

        intruder = deployment.start_worker(
            "b", environment={"LIVECURVE_KAFKA_PASSWORD_FILE": str(data)}
        )
        assert 'refused the login of "ann"' in intruder.last_words()


def test_a_worker_over_mutual_tls(secure, tmp_path):
    with Deployment(secure.plain, tmp_path, None, kafka=secure.mutual) as deployment:
        deployment.start_worker()
        with Client(config=deployment.config) as client:
            client.send_columns("a", {"x": range(100)})
            assert eventually(client.latest, "a snapshot")[0].n == 100


@pytest.mark.parametrize("mechanism", ["PLAIN", *SCRAM])
def test_each_mechanism_takes_the_right_password_only(secure, mechanism):
    login = secure.login | {"sasl": mechanism, "observations": mechanism}
    with Client(kafka=KafkaSettings(**login, password=PASSWORD)) as client:
        client.send("a", {"x": 1})
        client.flush()
        assert client.acknowledged == 1
    with pytest.raises(UserError, match='refused the login of "ann"') as refusal:
        Client(kafka=KafkaSettings(**login, password="wrong-guess"))
    assert "wrong-guess" not in str(refusal.value)


@pytest.mark.parametrize(
    ("listener", "change", "cause"),
    [
        ("login", {"ca_file": "other_ca"}, "certificate is not trusted"),
        ("login", {"ca_file": None, "tls": True}, "certificate is not trusted"),
        ("login", {"ca_file": None}, "kafka.tls"),
        ("login", {"ca_file": "absent"}, "Cannot load kafka.ca_file"),
        ("login", {"sasl": None, "username": None, "password": None}, "kafka.sasl"),
        ("mutual", {"cert_file": None}, "kafka.cert_file"),
        ("mutual", {"cert_file": "other_client"}, "kafka.cert_file"),
    ],
)
def test_a_wrong_setting_gives_a_one_line_cause(secure, listener, change, cause):
    settings = getattr(secure, listener) | ({"password": PASSWORD} if listener == "login" else {})
    for name, value in change.items():
        settings[name] = secure.folder / value if value and name.endswith("_file") else value
    with pytest.raises(UserError, match=cause) as refusal:
        Client(kafka=KafkaSettings(**settings))
    assert "\n" not in str(refusal.value)


def test_a_second_broker_is_kept_out_of_a_running_ones_directory(secure):
    with pytest.raises(UserError, match="Another broker is using"):
        LocalBroker(secure.folder / "kafka").start()
