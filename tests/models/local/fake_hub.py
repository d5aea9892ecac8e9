"""A model hub on loopback: file lists, metadata in headers, and ranged downloads."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        self.requests = []
        self.missing_status = 404
        self.claimed_size = None
        self.ignores_ranges = False
        self.released = threading.Event()
        # What happens to large files: "stall" half way, "drop" after 30 kB, or "damage".
        self.fault = None

    def downloads(self, ending):
        """The Range header of each download of such a file."""
        return [
            headers["Range"]
            for method, path, headers in self.requests
            if method == "GET" and path.endswith(ending)
        ]


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        self.server.requests.append((self.command, self.path, self.headers))
        path = self.path.partition("?")[0].removeprefix("/api/models")
        repository, _, revision_and_name = path[1:].partition("/resolve/")
        files = self.server.repositories.get(repository)
        name = revision_and_name.partition("/")[2]
        if files is None or (name and name not in files):
            self._reply(self.server.missing_status, b"", {})
        elif self.command == "GET" and self.path.endswith((".gguf", ".safetensors")):
            self._reply(302, b"", {"Location": f"{self.path}?from=storage"})
        elif name:
            self._send_file(name, files[name])
        else:
            listing = {
                "id": repository,
                "sha": COMMIT,
                "siblings": [{"rfilename": n} for n in files],
            }
            self._reply(200, json.dumps(listing).encode(), {})

    def _send_file(self, name, data):
        hub, large = self.server, name.endswith((".gguf", ".safetensors"))
        digest = hashlib.sha256(data) if large else hashlib.sha1(b"blob %d\0%b" % (len(data), data))
        headers = {
            "ETag": f'"{digest.hexdigest()}"',
            "X-Repo-Commit": COMMIT,
            "X-Linked-Size": hub.claimed_size or len(data),
            "X-HF-Warning": "unauthenticated; Please set a HF_TOKEN.",
        }
        fault = hub.fault if large and self.command == "GET" else None
        if fault == "damage":
            data = data[:-1] + bytes([data[-1] ^ 1])
        start = 0
        if self.headers["Range"] and not hub.ignores_ranges:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        cut = {"stall": len(data) // 2, "drop": 30_000}.get(fault)
        self._reply(206 if start else 200, data[start:], headers, cut)
        if fault == "stall":
            hub.released.wait()

    def _reply(self, status, body, headers, cut=None):
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body[:cut])

    def log_message(self, *_):
        pass
