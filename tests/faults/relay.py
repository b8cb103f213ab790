"""A TCP link on loopback whose answers can be made late."""

import socket
import threading
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class SlowRelay(ThreadingTCPServer):
    """What comes back from `target` waits for `seconds`."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target, self.port, self.seconds = target, self.server_address[1], 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as far:
            threading.Thread(target=_pass_on, args=(self.request, far), daemon=True).start()
            _pass_on(far, self.request, lambda: time.sleep(self.server.seconds))


def _pass_on(source, sink, wait=lambda: None):
    with suppress(OSError):
        while source.recv(1, socket.MSG_PEEK):
            wait()
            sink.sendall(source.recv(1 << 20))
        sink.shutdown(socket.SHUT_RDWR)
