"""A broker with TLS, an authorizer, and a listener for each way of logging in.

Ann may do anything, as may a client of the plain listener. Bob has the ACLs that a test gives him.
"""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from stream_app.local_broker import LocalBroker, free_port
from tests.kafka.token_service import AUDIENCE, ISSUER, Signer

PASSWORD = "correct-horse-battery"
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
LOGIN = "org.apache.kafka.common.security.{}LoginModule required {};"
VALIDATOR = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"


@contextmanager
def secure_broker(folder):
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
    signer, keys = Signer(), folder / "keys.json"
    keys.write_text(json.dumps({"keys": [signer.public_key]}))
    oauth = "listener.name.login.oauthbearer"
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
        "sasl.enabled.mechanisms": ",".join(["PLAIN", "OAUTHBEARER", *SCRAM]),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:ann",
        "ssl.principal.mapping.rules": "RULE:^.*$/ann/",
        f"{oauth}.sasl.jaas.config": LOGIN.format("oauthbearer.OAuthBearer", ""),
        f"{oauth}.sasl.server.callback.handler.class": VALIDATOR,
        f"{oauth}.connections.max.reauth.ms": 3_600_000,  # so a connection ends with its token
        "sasl.oauthbearer.jwks.endpoint.url": keys.as_uri(),
        "sasl.oauthbearer.expected.audience": AUDIENCE,
        "sasl.oauthbearer.expected.issuer": ISSUER,
        "listener.name.login.plain.sasl.jaas.config": LOGIN.format(
            "plain.Plain", f'user_ann="{PASSWORD}" user_bob="{PASSWORD}"'
        ),
    }
    users = []
    for mechanism in SCRAM:
        jaas = f"listener.name.login.{mechanism.lower()}.sasl.jaas.config"
        properties[jaas] = LOGIN.format("scram.Scram", "")
        users += ["--add-scram", f"{mechanism}=[name=ann,password={PASSWORD}]"]
    listeners = {"LOGIN": ("SASL_SSL", ports["LOGIN"]), "MUTUAL": ("SSL", ports["MUTUAL"])}
    broker = LocalBroker(
        folder / "kafka",
        properties=properties,
        listeners=listeners,
        format_arguments=users,
        java_options=[f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys.as_uri()}"],
    ).start()
    trust = {"ca_file": str(folder / "ca")}
    yield SimpleNamespace(
        folder=folder,
        signer=signer,
        server_certificate=server,
        plain=broker.address,
        login={"brokers": f"127.0.0.1:{ports['LOGIN']}", "username": "ann", "sasl": SCRAM[1]}
        | trust,
        mutual={"brokers": f"127.0.0.1:{ports['MUTUAL']}", "cert_file": str(folder / "client")}
        | trust,
    )
    broker.kill()
