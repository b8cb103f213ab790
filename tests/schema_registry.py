"""A stand-in for a Confluent-compatible schema registry, and ways to write records for it."""

import asyncio
import io
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro

from stream_app.config import load_settings
from stream_app.formats.columns import Fields
from stream_app.formats.observations import ObservationDecoder
from stream_app.formats.records import Records
from stream_app.kafka.schema_registry import SchemaRegistry


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def framed(number, schema, datum):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, datum)
    return frame(number) + stream.getvalue()


def frame(number):
    return b"\0" + number.to_bytes(4, "big")


def guid_of(number):
    return uuid.UUID(int=0xABCDEF << 100 | number)


def client(url, key_format="auto", **settings):
    given = {"registry": {"url": url} | settings, "kafka": {"key_format": key_format}}
    return SchemaRegistry(load_settings(**given))


def decode(schemas, values, numbers=("x",), texts=(), **fields):
    """`values` may be Records."""
    records = values if isinstance(values, Records) else Records.of([(None, v) for v in values])
    decoder = ObservationDecoder(Fields(numbers, texts, **fields), schemas.encodings)
    asyncio.run(schemas.learn(records))
    return decoder.decode(records)


def texts_of(labels):
    return [labels.names[code] for code in labels.codes]


class StandInRegistry(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.routes = {}  # by path, with or without a query: an answer, or a status and a body
        self.fault = None  # a status and a body to give instead
        self.unknown = (404, '{"error_code": 40403, "message": "Schema not found"}')
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, place, schema, **more):
        """`place` is an id, or a path. A schema that is not Avro is given as text."""
        text = schema if isinstance(schema, str) and "schemaType" in more else json.dumps(schema)
        paths = [place]
        if isinstance(place, int):
            paths = [f"/schemas/ids/{place}", f"/schemas/guids/{guid_of(place)}"]
        self.routes |= {path: {"schema": text, **more} for path in paths}

    def register(self, subject, given):
        """What a serializer does. The subject's version is always 1."""
        number = 1000 + len(self.routes)
        stored = given | {"id": number, "guid": str(guid_of(number)), "version": 1}
        paths = [f"/schemas/ids/{number}", f"/schemas/guids/{guid_of(number)}"]
        paths += [f"/subjects/{subject}/versions/{version}" for version in (1, "latest")]
        self.routes |= dict.fromkeys(paths, stored)
        return stored


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers["Authorization"]))
        found = server.routes.get(self.path) or server.routes.get(self.path.partition("?")[0])
        self._answer(server.fault or found or server.unknown)

    def do_POST(self):
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        subject = self.path.partition("?")[0].split("/")[2]
        self._answer(self.server.register(subject, given) | {"subject": subject})

    def _answer(self, answer):
        status, body = answer if isinstance(answer, tuple) else (200, json.dumps(answer))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
