"""A stand-in for a Confluent-compatible schema registry: the two GET routes that readers use."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def framed(number, schema, datum):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, datum)
    return frame(number) + stream.getvalue()


def frame(number):
    return b"\0" + number.to_bytes(4, "big")


class StandInRegistry(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.routes = {}
        self.fault = None  # a status and a body to give instead
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, place, schema, **more):
        """`place` is an id, or a path."""
        path = f"/schemas/ids/{place}" if isinstance(place, int) else place
        self.routes[path] = {"schema": json.dumps(schema), **more}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        found = self.server.routes.get(self.path.partition("?")[0])
        absent = {"error_code": 40403, "message": "Schema not found"}
        status, body = self.server.fault or (200 if found else 404, json.dumps(found or absent))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
