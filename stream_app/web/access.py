"""Who may read estimates.

- With a token, whoever presents it.
- With `web.public`, anyone.
- With neither, programs on this machine. The server listens on loopback alone, and refuses host
  names that a web site could point there (DNS rebinding).

Workers never send each other the token, since any member of the Kafka group can claim any
address. They sign each question with it, for one recipient and a few minutes.
"""

import hmac
import ipaddress

from aiohttp import hdrs, web
from yarl import URL

from stream_app.config.settings import WebSettings
from stream_app.errors import UserError
from stream_app.web.replies import Refusal

SIGNATURE_HEADER = "Livecurve-Signature"
_WAY_OUT = "Set web.token (LIVECURVE_WEB_TOKEN), or web.public = true to let anyone read them."


class Access:
    def __init__(self, settings: WebSettings, bound_to: str) -> None:
        self._token = settings.token.get_secret_value().encode() if settings.token else b""
        self._public = settings.public
        self._names = {"localhost", settings.host.lower(), URL(settings.advertise or "").host}
        if not (self._token or self._public or ipaddress.ip_address(bound_to).is_loopback):
            raise UserError(
                f'web.host = "{settings.host}" would serve estimates beyond loopback. {_WAY_OUT}'
            )

    def admit(self, request: web.Request) -> None:
        if not self._token:
            return self._check_host(request)
        scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        if scheme.lower() != "bearer" or not _same(given.strip(), self._token):
            raise Refusal(401, 'Send the worker\'s web.token as "Authorization: Bearer TOKEN".')

    def admit_peer(self, request: web.Request, body: bytes) -> None:
        if not self._token:
            return self._check_host(request)
        if not _same(request.headers.get(SIGNATURE_HEADER, ""), self.sign(body).encode()):
            raise Refusal(401, "The workers must share one web.token.")

    def sign(self, body: bytes) -> str:
        return hmac.new(self._token, body, "sha256").hexdigest()

    def _check_host(self, request: web.Request) -> None:
        if self._public:
            return
        try:
            name = URL.build(scheme="http", authority=request.host).host or ""
            if name not in self._names:
                ipaddress.ip_address(name)
        except ValueError:
            message = f"Estimates are served to localhost, and not to {request.host!a}. {_WAY_OUT}"
            raise Refusal(403, message) from None


def _same(given: str, expected: bytes) -> bool:
    return hmac.compare_digest(given.encode(errors="surrogateescape"), expected)
