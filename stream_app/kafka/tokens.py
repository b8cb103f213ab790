"""Logins by token: OAuth's client credentials, and Amazon MSK's IAM.

All of a process's connections share one token, whichever thread they are on. No message here may
hold a token or a secret.
"""

import asyncio
import base64
import http.client
import logging
import math
import ssl
import threading
import time
import urllib.error
import urllib.request
from abc import abstractmethod
from contextlib import suppress
from urllib.parse import quote_plus, urlencode, urlsplit

import msgspec
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider

from stream_app.config import KafkaSettings
from stream_app.errors import UserError

log = logging.getLogger(__name__)

_SERVICE_SECONDS = 10
_RETRY_SECONDS = 1
_RENEW_AFTER = 0.8  # of a token's life
_UNSTATED_LIFE_SECONDS = 60
_MAX_ANSWER_BYTES = 1 << 20
# RFC 6749, section 5.2. Any other text of the service's could repeat what we sent it.
_OAUTH_ERRORS = {
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
}


class NoToken(errors.KafkaConnectionError):
    """aiokafka takes this for a failed connection, and tries again."""


class Tokens(AbstractTokenProvider):
    def __init__(self, kafka: KafkaSettings) -> None:
        self.kafka = kafka
        self._lock = threading.Lock()
        self._token = self._failure = ""
        self._renew = self._expiry = -math.inf

    async def token(self) -> str:
        return await asyncio.to_thread(self._current)

    def extensions(self) -> dict[str, str]:
        return dict(self.kafka.sasl_extensions)

    @abstractmethod
    def _request(self) -> tuple[str, float]:
        """A new token, and the seconds that it lasts. Raises NoToken."""

    def _current(self) -> str:
        with self._lock:
            if (now := time.time()) >= self._renew:
                try:
                    self._token, life = self._request()
                except NoToken as error:
                    if self._token and not self._failure:
                        log.warning("Cannot renew the login to Kafka: %s", error.args[0])
                    self._failure, self._renew = error.args[0], time.time() + _RETRY_SECONDS
                else:
                    self._failure, self._expiry = "", now + life
                    self._renew = now + life * _RENEW_AFTER
            if self._failure and time.time() >= self._expiry:
                raise NoToken(self._failure)
            return self._token


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = _UNSTATED_LIFE_SECONDS


class _Refusal(msgspec.Struct):
    error: str


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        """urllib would hand the secret to wherever a redirect leads."""


class ClientCredentials(Tokens):
    """RFC 6749, section 4.4."""

    def __init__(self, kafka: KafkaSettings) -> None:
        super().__init__(kafka)
        try:
            trust = ssl.create_default_context(cafile=kafka.token_ca_file)
        except OSError as error:
            raise UserError(
                f'Cannot load kafka.token_ca_file "{kafka.token_ca_file}": {error.strerror}.'
            ) from None
        https = urllib.request.HTTPSHandler(context=trust)
        self._opener = urllib.request.build_opener(https, _NoRedirects)

    def _request(self) -> tuple[str, float]:
        kafka = self.kafka
        assert kafka.token_url and kafka.client_id and kafka.client_secret
        login = (
            f"{quote_plus(kafka.client_id)}:{quote_plus(kafka.client_secret.get_secret_value())}"
        )
        form = {"grant_type": "client_credentials"} | (
            {"scope": kafka.scope} if kafka.scope else {}
        )
        headers = {
            "Authorization": f"Basic {base64.b64encode(login.encode()).decode()}",
            "Accept": "application/json",
        }
        request = urllib.request.Request(kafka.token_url, urlencode(form).encode(), headers)
        service = f"the token service at {urlsplit(kafka.token_url).netloc}"
        try:
            with self._opener.open(request, timeout=_SERVICE_SECONDS) as answer:
                body = answer.read(_MAX_ANSWER_BYTES)
            grant = msgspec.json.decode(body, type=_Grant, strict=False)  # some quote the number
        except urllib.error.HTTPError as refusal:
            raise NoToken(
                f'{service} answered {_status(refusal)} for client "{kafka.client_id}"; check'
                " kafka.token_url, kafka.client_id, kafka.client_secret and kafka.scope"
            ) from None
        except OSError as error:
            cause = getattr(error, "reason", error)
            setting = "token_ca_file" if isinstance(cause, ssl.SSLError) else "token_url"
            raise NoToken(f"cannot reach {service} ({cause}); check kafka.{setting}") from None
        except (msgspec.DecodeError, http.client.HTTPException):
            raise NoToken(f"{service} sent no access_token; check kafka.token_url") from None
        return grant.access_token, grant.expires_in


class MskIam(Tokens):
    """A request signed with whatever credentials AWS's libraries find."""

    def __init__(self, kafka: KafkaSettings) -> None:
        super().__init__(kafka)
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        except ImportError:
            raise UserError(
                'kafka.sasl = "AWS_MSK_IAM" needs the extra "msk": pip install ".[msk]".'
            ) from None
        self._sign = MSKAuthTokenProvider.generate_auth_token

    def _request(self) -> tuple[str, float]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            token, expiry_ms = self._sign(self.kafka.aws_region)
        # The signer does not look whether it found credentials before it uses them.
        except (AttributeError, ValueError, BotoCoreError, ClientError) as error:
            kind = "" if isinstance(error, AttributeError) else f" ({type(error).__name__})"
            raise NoToken(
                f"found no usable AWS credentials{kind}; give the process a role, AWS_PROFILE, or"
                " AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ) from None
        # Temporary credentials can end before the signature does, and the signer does not say when.
        return token, min(expiry_ms / 1000 - time.time(), _UNSTATED_LIFE_SECONDS)


_shared: list[Tokens] = []


def tokens_for(kafka: KafkaSettings) -> Tokens:
    for tokens in _shared:
        if tokens.kafka == kafka:
            return tokens
    _shared.append(tokens := (MskIam if kafka.sasl == "AWS_MSK_IAM" else ClientCredentials)(kafka))
    return tokens


def _status(refusal: urllib.error.HTTPError) -> str:
    with refusal, suppress(OSError, msgspec.DecodeError, http.client.HTTPException):
        reason = msgspec.json.decode(refusal.read(_MAX_ANSWER_BYTES), type=_Refusal).error
        if reason in _OAUTH_ERRORS:
            return f"{refusal.code} ({reason})"
    return str(refusal.code)
