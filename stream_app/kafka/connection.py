"""How every command reaches the cluster, and which failures are worth retrying."""

import asyncio
import logging
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaProducer, errors
from aiokafka.conn import AIOKafkaConnection, CloseReason, collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.structs import RecordMetadata

from stream_app.config import KafkaSettings
from stream_app.errors import UserError
from stream_app.formats.limits import MAX_MESSAGE_BYTES
from stream_app.kafka.tokens import NoToken, tokens_for

log = logging.getLogger(__name__)

CONNECT_SECONDS = 5
FAILOVER_SECONDS = 60  # several times what a cluster takes to replace a dead broker
REQUEST_SECONDS = 30

# A failure of these kinds passes: the broker is away, or another worker has taken over.
PASSING = (errors.KafkaError, TimeoutError, ConnectionError)
_REFUSALS = (
    errors.ClusterAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TopicAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.IncompatibleBrokerVersion,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeout,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
)

_send = AIOKafkaConnection.send


def _send_unless_broken(
    self: AIOKafkaConnection, request: Any, expect_response: bool = True
) -> Any:
    """Where a broker has just hung up, uvloop raises a RuntimeError that no client expects."""
    if self._writer is not None and self._writer.is_closing():
        self.close(reason=CloseReason.CONNECTION_BROKEN)
    return _send(self, request, expect_response)


AIOKafkaConnection.send = _send_unless_broken  # aiokafka's clients make their own connections


async def through_failover(step: Callable[[], Awaitable[None]]) -> None:
    """Repeat a step while a broker that it needs is away, and its partitions have not yet moved."""
    deadline, warned = time.monotonic() + FAILOVER_SECONDS, False
    while True:
        try:
            return await step()
        except PASSING as error:
            if not getattr(error, "retriable", True) or time.monotonic() > deadline:
                raise
            if not warned:
                log.warning("Waiting for Kafka: %s", describe(error))
            warned = True
        await asyncio.sleep(0.5)


def raise_if_refused(error: BaseException, doing: str) -> None:
    """Stop where retrying cannot help."""
    refusal = error if isinstance(error, _REFUSALS) else error.__cause__
    if isinstance(refusal, _REFUSALS):
        raise UserError(
            f"Kafka refused {doing}: {describe(refusal)}. Nothing is lost; see the topic settings"
            " and ACLs in docs/clusters.md."
        ) from error


def describe(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def client_options(kafka: KafkaSettings) -> dict[str, Any]:
    """The keywords that every aiokafka client takes."""
    return {
        "bootstrap_servers": _addresses(kafka),
        "request_timeout_ms": REQUEST_SECONDS * 1000,
        **_security(kafka),
    }


async def reach(kafka: KafkaSettings) -> None:
    """Return if a broker accepts us; otherwise say why not. aiokafka's bootstrap hides that."""
    try:
        hosts = collect_hosts(_addresses(kafka), randomize=False)
    except ValueError:
        raise UserError(f'kafka.brokers = "{kafka.brokers}" is not a list of host:port.') from None
    if kafka.logs_in_by_token:
        try:
            await tokens_for(kafka).token()
        except NoToken as error:
            raise UserError(f"Cannot log in to Kafka: {error.args[0]}.") from None
    causes = []
    for host, port, _ in hosts:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                connection = await create_conn(host, port, **_security(kafka))
                # A listener that wants a login lets anyone connect, and refuses the first request.
                try:
                    answer = await connection.send(MetadataRequest([]))
                finally:
                    connection.close()
                # aiokafka overlooks the refusal of a token. The broker then answers with nothing.
                if kafka.logs_in_by_token and not answer.brokers:
                    raise errors.SaslAuthenticationFailed()
        except (OSError, OverflowError, errors.KafkaError) as error:
            causes.append(f"{host}:{port}: {_why_unreachable(error, kafka)}")
        else:
            return
    raise UserError(f"Cannot use Kafka at {'; '.join(causes)}.")


async def start_producer(kafka: KafkaSettings, **options: Any) -> AIOKafkaProducer:
    """A producer that waits for all replicas and never reorders."""
    defaults = {"max_request_size": MAX_MESSAGE_BYTES, "max_batch_size": 900_000}
    producer = AIOKafkaProducer(
        **client_options(kafka), client_id=kafka.id, enable_idempotence=True, **defaults | options
    )
    try:
        await producer.start()
    except BaseException:
        await discard(producer)
        raise
    return producer


async def acknowledged(sent: list["asyncio.Future[RecordMetadata]"]) -> list[RecordMetadata]:
    """Wait for every send, and raise the first failure. aiokafka's flush and commit hide them."""
    return [await future for future in sent]


async def discard(producer: AIOKafkaProducer) -> None:
    """Close a producer whose unsent records no longer matter; `stop` alone may wait for ever."""
    with suppress(*PASSING):
        await asyncio.wait_for(producer.stop(), 1)
    if (sender := producer._sender.sender_task) is not None:
        sender.cancel()
    await producer.client.close()


def _addresses(kafka: KafkaSettings) -> list[str]:
    return [address.strip() for address in kafka.brokers.split(",")]


def _security(kafka: KafkaSettings) -> dict[str, Any]:
    tls = kafka.tls or kafka.ca_file or kafka.cert_file or kafka.sasl == "AWS_MSK_IAM"
    options: dict[str, Any] = {
        "security_protocol": ("SASL_" if kafka.sasl else "") + ("SSL" if tls else "PLAINTEXT")
    }
    if tls:
        options["ssl_context"] = _tls_context(kafka)
    if kafka.logs_in_by_token:
        options["sasl_mechanism"] = "OAUTHBEARER"
        options["sasl_oauth_token_provider"] = tokens_for(kafka)
    elif kafka.password:
        options["sasl_mechanism"] = kafka.sasl
        options["sasl_plain_username"] = kafka.username
        options["sasl_plain_password"] = kafka.password.get_secret_value()
    return options


def _tls_context(kafka: KafkaSettings) -> ssl.SSLContext:
    setting = f'kafka.ca_file "{kafka.ca_file}"'
    try:
        context = ssl.create_default_context(cafile=kafka.ca_file)
        if kafka.cert_file:
            setting = f'kafka.cert_file "{kafka.cert_file}" and its key'
            password = kafka.key_password.get_secret_value() if kafka.key_password else ""
            context.load_cert_chain(kafka.cert_file, kafka.key_file, password)
    except OSError as error:
        raise UserError(f"Cannot load {setting}: {error.strerror}.") from None
    return context


def _why_unreachable(error: Exception, kafka: KafkaSettings) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); check kafka.ca_file"
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return f'it does not offer kafka.sasl = "{kafka.sasl}" on this port'
    if kafka.logs_in_by_token and isinstance(error, errors.KafkaError | ConnectionResetError):
        hint = "the IAM policy and kafka.aws_region" if kafka.aws_region else "kafka.scope"
        return f"it refused the token, or broke off; check {hint}, kafka.tls and the broker's log"
    if isinstance(error, errors.SaslAuthenticationFailed | errors.AuthenticationFailedError):
        return f'it refused the login of "{kafka.username}"; check kafka.username and the password'
    if isinstance(error, TimeoutError):
        return f"no answer in {CONNECT_SECONDS} seconds; check the address and kafka.tls"
    if isinstance(error, errors.KafkaError | ssl.SSLError | ConnectionResetError):
        return f"it broke off ({describe(error)}); check kafka.tls, kafka.cert_file and kafka.sasl"
    cause = "connection refused" if isinstance(error, ConnectionRefusedError) else describe(error)
    return f"{cause}; set --broker, or start a local one with `livecurve broker`"
