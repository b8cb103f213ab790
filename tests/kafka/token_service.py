"""An OAuth token service on loopback, whose signed tokens a real broker checks."""

import base64
import json
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

AUDIENCE, ISSUER = "kafka", "https://issuer.example"
SECRET = "s3cret: with+signs/é"


def unpadded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class Signer:
    def __init__(self):
        self._key = rsa.generate_private_key(65537, 2048)
        modulus = self._key.public_key().public_numbers().n.to_bytes(256)
        self.public_key = {"kty": "RSA", "kid": "only", "e": "AQAB", "n": unpadded(modulus)}

    def sign(self, claims):
        parts = ({"alg": "RS256", "kid": "only"}, claims)
        signed = ".".join(unpadded(json.dumps(part).encode()) for part in parts)
        signature = self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return f"{signed}.{unpadded(signature)}"


class TokenService:
    """A token's audience is the scope that was asked for. `failure` replaces every answer."""

    def __init__(self, signer, life=300):
        self.signer, self.life = signer, life
        self.issued = []
        self.failure = None

    def __call__(self, request):
        form = dict(parse_qsl(request.rfile.read(int(request.headers["Content-Length"])).decode()))
        login = base64.b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode()
        client, secret = map(unquote_plus, login.split(":"))
        if self.failure:
            return self.failure
        if secret != SECRET or form["grant_type"] != "client_credentials":
            return 401, {"error": "invalid_client", "error_description": f"not {secret}"}
        now = int(time.time())
        claims = {"sub": client, "iss": ISSUER, "aud": form.get("scope"), "iat": now}
        self.issued.append(self.signer.sign(claims | {"exp": now + 1 + self.life}))
        return 200, {"access_token": self.issued[-1], "expires_in": self.life}


@contextmanager
def serving(answer, certificate=None):
    """The URL at which `answer` turns a request into a status and JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, body = answer(self)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", len(text := json.dumps(body).encode()))
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            certificate.configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}/token"
        finally:
            server.shutdown()
