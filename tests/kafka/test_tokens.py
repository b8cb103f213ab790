"""Logins by token. Every service that is asked for one is the test's own, on loopback."""

import asyncio
import base64
import hashlib
import hmac
import os
import sys
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest

from stream_app.client import Client, UserError
from stream_app.config import KafkaSettings, load_settings
from stream_app.kafka import connection, tokens
from tests.kafka.harness import Deployment, eventually
from tests.kafka.token_service import AUDIENCE, SECRET, TokenService, serving

MODEL = {"name": "m", "estimator": "density", "x": "x", "c": 0.3, "at": [0.5]}
MSK = {"sasl": "AWS_MSK_IAM", "aws_region": "eu-west-1"}


@pytest.fixture(autouse=True)
def fresh_tokens(monkeypatch):
    monkeypatch.setattr(tokens, "_shared", [])


@pytest.fixture
def oauth(secure):
    """A token service, and the settings that log in through it."""
    service = TokenService(secure.signer)
    with serving(service, secure.server_certificate) as url:
        login = {"sasl": "OAUTHBEARER", "token_url": url, "client_id": "ann", "scope": AUDIENCE}
        trust = dict.fromkeys(["ca_file", "token_ca_file"], secure.login["ca_file"])
        yield service, login | trust | {"brokers": secure.login["brokers"], "client_secret": SECRET}


def test_a_worker_outlives_its_tokens_and_an_outage_of_their_service(secure, oauth, tmp_path):
    service, login = oauth
    service.life = 2
    login["sasl_extensions"] = {"logicalCluster": "lkc-1"}
    settings = {"kafka": login, "log": {"level": "debug"}}
    with Deployment(secure.plain, tmp_path, [MODEL], **settings) as deployment:
        worker = deployment.start_worker()
        deployment.produce([("k", {"x": 0.5})] * 5)
        deployment.wait_for_counts({("m", "k"): 5})
        service.failure = (503, {})
        eventually(lambda: "Lost touch" in worker.log.read_text(), worker.log.read_text)
        deployment.produce([("k", {"x": 0.5})] * 5)
        service.failure, service.life = None, 300
        deployment.wait_for_counts({("m", "k"): 10})
        log = worker.log.read_text()
    assert "Cannot renew the login to Kafka: the token service at 127.0.0.1" in log
    assert not any(secret in log for secret in [SECRET, *service.issued])


def test_a_clients_connections_share_one_token(oauth):
    service, login = oauth
    with Client(kafka=KafkaSettings(**login, observations="by-token")) as client:
        client.send("a", {"x": 1})
        client.flush()
        assert (client.acknowledged, len(service.issued)) == (1, 1)


@pytest.mark.parametrize(
    ("change", "failure", "cause"),
    [
        ({"client_secret": "wrong-guess"}, None, r'401 \(invalid_client\) for client "ann"'),
        ({"scope": "another-audience"}, None, "refused the token"),
        ({"token_ca_file": None}, None, "check kafka.token_ca_file"),
        ({"token_ca_file": "absent"}, None, "Cannot load kafka.token_ca_file"),
        ({}, (200, {"id_token": "wrong-guess"}), "sent no access_token"),
        ({}, (302, {}), "answered 302"),
    ],
)
def test_a_login_that_fails_names_the_cause_and_no_secret(oauth, change, failure, cause):
    service, login = oauth
    service.failure = failure
    with pytest.raises(UserError, match=cause) as refusal:
        Client(kafka=KafkaSettings(**login | change))
    assert not any(s in str(refusal.value) for s in ["wrong-guess", "\n", *service.issued])


@pytest.mark.parametrize(
    ("kafka", "cause"),
    [
        ({"sasl": "OAUTHBEARER", "client_id": "a"}, "token_url, client_id, client_secret go"),
        ({"scope": "kafka"}, "scope goes with another sasl"),
        (MSK | {"password": "p"}, "password goes with another sasl"),
        (
            {"sasl": "OAUTHBEARER", "client_id": "a", "client_secret": "b"}
            | {"token_url": "http://login.example/token"},
            "must begin with https://",
        ),
    ],
)
def test_half_a_login_or_a_secret_in_the_clear_is_refused(kafka, cause):
    with pytest.raises(UserError, match=cause):
        load_settings(kafka=kafka)


@pytest.fixture
def no_aws(monkeypatch, tmp_path):
    """AWS's libraries find no credentials, and do not look beyond this machine."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))


@pytest.fixture
def aws_role(no_aws, monkeypatch):
    """The service from which a container takes its role's credentials."""
    role = {"AccessKeyId": "KEYID", "SecretAccessKey": "key", "Token": "session"}
    with serving(lambda _: (200, role | {"Expiration": "2999-01-01T00:00:00Z"})) as url:
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", url)
        yield


def test_the_msk_token_is_a_request_to_connect_signed_by_the_role(aws_role):
    options = connection.client_options(KafkaSettings(**MSK))
    assert (options["security_protocol"], options["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    token = asyncio.run(options["sasl_oauth_token_provider"].token())
    url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    query = dict(parse_qsl(url.query))
    signature, _ = query.pop("X-Amz-Signature"), query.pop("User-Agent")
    key_id, scope = query["X-Amz-Credential"].split("/", 1)
    assert (key_id, query["X-Amz-Security-Token"]) == ("KEYID", "session")
    assert query["Action"] == "kafka-cluster:Connect" and "/eu-west-1/kafka-cluster/" in scope

    def digest(text):
        return hashlib.sha256(text.encode()).hexdigest()

    # Signature Version 4, as the broker would work it out.
    ordered = urlencode(sorted(query.items()), quote_via=quote)
    request = f"GET\n/\n{ordered}\nhost:{url.hostname}\n\nhost\n{digest('')}"
    signed = f"AWS4-HMAC-SHA256\n{query['X-Amz-Date']}\n{scope}\n{digest(request)}"
    key = b"AWS4key"
    for part in [*scope.split("/"), signed]:
        key = hmac.digest(key, part.encode(), "sha256")
    assert signature == key.hex()


def test_a_broker_that_refuses_the_msk_token_is_named(secure, aws_role):
    where = {name: secure.login[name] for name in ("brokers", "ca_file")}
    with pytest.raises(UserError, match=r"refused the token.*the IAM policy"):
        Client(kafka=KafkaSettings(**MSK, **where))


def test_msk_without_credentials_or_without_the_extra(no_aws, monkeypatch):
    with pytest.raises(UserError, match="no usable AWS credentials"):
        Client(kafka=KafkaSettings(**MSK))
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(UserError, match='needs the extra "msk"'):
        Client(kafka=KafkaSettings(**MSK, id="another"))
