"""What stands around a run in the tests: a line to the store that can be cut, and a webhook."""

import http.server
import json
import select
import socket
import socketserver
import threading
import time
from contextlib import suppress


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never came to pass"
        time.sleep(0.05)
    return result


class _Loopback(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Relay(_Loopback):
    """To MinIO. It keeps every byte that was sent, and drops connections while `is_down()`."""

    def __init__(self, store):
        self.port, self.sent, self.dropped = int(store.rpartition(":")[2]), bytearray(), 0
        self.is_down = lambda: False
        super().__init__(lambda client, *_: self._pass_on(client))

    def _pass_on(self, client):
        with socket.create_connection(("127.0.0.1", self.port)) as store, suppress(OSError):
            other = {client: store, store: client}
            while True:
                (ready, *_), _, _ = select.select(list(other), [], [])
                if not (chunk := ready.recv(2**20)):
                    return
                if self.is_down():
                    self.dropped += 1
                    return
                if ready is client:
                    self.sent.extend(chunk)
                other[ready].sendall(chunk)


class Webhook(_Loopback):
    def __init__(self):
        self.told, self.status = [], 200

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(request):
                body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
                if self.status == 200:
                    self.told.append(body)
                request.send_response(self.status)
                request.end_headers()

            def log_message(*_):
                pass

        super().__init__(Handler)
        self.url += "/hook/webhook-secret"
