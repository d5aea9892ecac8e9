"""A loopback HTTP server for fakes of outside services, with the faults that any can have."""

import contextlib
import gzip
import json
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

#: Each value of `FakeService.fault`, and words of the failure that it should cause.
FAULTS = {
    "hang": "didn't answer within",
    "drip": "didn't answer within",
    "drop": "dropped the connection",
    "cut": "dropped the connection",
    "huge": "over 4 MB",
    "bomb": "over 4 MB",
    "malformed": "malformed",
    "nested": "malformed",
    "wrong_shape": "malformed",
    "redirect": "HTTP 307",
}


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """A body that isn't text or bytes is sent as JSON."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


class FakeService:
    """Define `respond(request)`, and use it in `with`.

    Set `fault` to one of FAULTS, or `forced` to a Response. Clear `gate` to hold replies back.
    `tls` is a server's SSLContext.
    """

    def __init__(self, tls=None):
        self.requests, self.fault, self.forced = [], None, None
        self.gate, self.stopped = threading.Event(), threading.Event()
        self.gate.set()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def respond(self, request):
        raise NotImplementedError

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.gate.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fake, address = self.server.fake, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(address.query, keep_blank_values=True))
        request = Request(self.command, address.path, query, self.headers, body)
        fake.requests.append(request)
        fake.gate.wait()
        with contextlib.suppress(OSError):  # the client may have given up
            if fake.fault:
                self._misbehave(fake)
            else:
                self._send(fake.forced or fake.respond(request))

    do_POST = do_CONNECT = do_GET

    def _misbehave(self, fake):
        if fake.fault == "hang":
            fake.stopped.wait()
        elif fake.fault in ("drip", "huge"):
            self._start(200, {})
            while not fake.stopped.wait(0.02 if fake.fault == "drip" else 0):
                self.wfile.write(b" " * (1 if fake.fault == "drip" else 1 << 16))
        elif fake.fault == "cut":
            self._start(200, {"Content-Length": "1000"})
            self.wfile.write(b'{"results": [')
        elif fake.fault == "bomb":
            self._send(
                Response(gzip.compress(b" " * (16 << 20)), 200, {"Content-Encoding": "gzip"})
            )
        elif fake.fault == "redirect":
            self._send(Response("", 307, {"Location": f"{fake.url}/moved"}))
        elif fake.fault != "drop":
            bodies = {"malformed": b'{"a": \xff', "nested": "[" * 100_000, "wrong_shape": {"a": 1}}
            self._send(Response(bodies[fake.fault]))

    def _send(self, response):
        body, kind = response.body, "text/html; charset=utf-8"
        if not isinstance(body, str | bytes):
            body, kind = json.dumps(body), "application/json"
        body = body.encode() if isinstance(body, str) else body
        headers = {"Content-Type": kind, "Content-Length": str(len(body)), **response.headers}
        self._start(response.status, headers)
        self.wfile.write(body)

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
