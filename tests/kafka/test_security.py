"""The main job over TLS, on a local broker with a listener for each way of logging in."""

from types import SimpleNamespace

import pytest
import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from typer.testing import CliRunner

from stream_app.client import Client, UserError
from stream_app.commands import app
from stream_app.config import KafkaSettings
from stream_app.local_broker import LocalBroker, free_port
from tests.kafka.harness import Deployment, eventually

PASSWORD = "correct-horse-battery"
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
LOGIN = "org.apache.kafka.common.security.{}LoginModule required {};"


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    authority, stranger = trustme.CA(), trustme.CA()
    files = {
        "ca": authority.cert_pem,
        "other_ca": stranger.cert_pem,
        "client": authority.issue_cert("client.example").private_key_and_cert_chain_pem,
        "other_client": stranger.issue_cert("client.example").private_key_and_cert_chain_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(folder / name)
    server = authority.issue_cert("127.0.0.1")
    key = load_pem_private_key(server.private_key_pem.bytes(), None)
    ports = {"LOGIN": free_port(), "MUTUAL": free_port()}
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": key.private_bytes(
            Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
        ).decode(),
        "ssl.keystore.certificate.chain": server.cert_chain_pems[0].bytes().decode(),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(["PLAIN", *SCRAM]),
        "listener.name.login.plain.sasl.jaas.config": LOGIN.format(
            "plain.Plain", f'user_ann="{PASSWORD}"'
        ),
    }
    users = []
    for mechanism in SCRAM:
        jaas = f"listener.name.login.{mechanism.lower()}.sasl.jaas.config"
        properties[jaas] = LOGIN.format("scram.Scram", "")
        users += ["--add-scram", f"{mechanism}=[name=ann,password={PASSWORD}]"]
    listeners = {"LOGIN": ("SASL_SSL", ports["LOGIN"]), "MUTUAL": ("SSL", ports["MUTUAL"])}
    broker = LocalBroker(
        folder / "kafka", properties=properties, listeners=listeners, format_arguments=users
    ).start()
    trust = {"ca_file": str(folder / "ca")}
    yield SimpleNamespace(
        folder=folder,
        plain=broker.address,
        login={"brokers": f"127.0.0.1:{ports['LOGIN']}", "username": "ann", "sasl": SCRAM[1]}
        | trust,
        mutual={"brokers": f"127.0.0.1:{ports['MUTUAL']}", "cert_file": str(folder / "client")}
        | trust,
    )
    broker.kill()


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
