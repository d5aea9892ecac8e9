"""A company's proxy, on loopback: it opens TLS with a private authority's certificate."""

import contextlib
import os
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import trustme

from deskhand.core.http import AUTHORITY_VARIABLES

HOST = "service.invalid"


@contextlib.contextmanager
def company_proxy(url, monkeypatch, folder):
    """Puts the loopback server at `url` behind `https://service.invalid`. Nothing trusts it yet."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name in AUTHORITY_VARIABLES:
            monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Tunnel) as proxy:
        authority = trustme.CA()
        proxy.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(HOST).configure_cert(proxy.tls)
        proxy.pem = str(folder / "authority.pem")
        authority.cert_pem.write_to_path(proxy.pem)
        proxy.behind, proxy.tunnels = ("127.0.0.1", urlsplit(url).port), []
        proxy.address = f"127.0.0.1:{proxy.server_port}"
        monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy.address}")
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


class _Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.tunnels.append((self.path, self.headers["Proxy-Authorization"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with (
            contextlib.suppress(OSError),
            self.server.tls.wrap_socket(self.connection, server_side=True) as client,
            socket.create_connection(self.server.behind) as server,
        ):
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                (server if source is client else client).sendall(data)
