"""The two ways to reach a server. Each knows what went wrong on its own level."""

import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from deskhand.core import http, secrets
from deskhand.core.errors import SetupError
from deskhand.core.settings import McpServerSettings
from deskhand.integrations.mcp.results import MAX_RESULT_BYTES

_KEPT_BYTES = 64_000
_QUOTED_CHARS = 400
_CONNECT_SECONDS = 20


class Program:
    """A child process. Its stderr never reaches the terminal: only the end of it is kept."""

    def __init__(self, server: McpServerSettings) -> None:
        self._server, self._stderr = server, b""
        self._reader: threading.Thread | None = None
        self.has_ended = False

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        server = self._server
        folder = Path(server.cwd).expanduser() if server.cwd else None
        if folder and not folder.is_dir():
            raise SetupError(f"Its folder, {folder}, doesn't exist. Mend `cwd`.")
        words = [server.command or "", *server.args]
        if os.name == "posix":  # on Windows, the SDK's job object does the keeper's work
            keeper = str(Path(__file__).with_name("keeper.py"))
            words = [sys.executable, "-I", "-S", keeper, str(os.getpid()), *words]
        parameters = StdioServerParameters(
            command=words[0], args=words[1:], env=server.env, cwd=folder
        )
        reading, writing = os.pipe()
        self._reader = threading.Thread(target=self._read, args=(reading,), daemon=True)
        self._reader.start()
        with os.fdopen(writing, "w") as stderr:
            async with stdio_client(parameters, stderr) as streams:
                stderr.close()
                yield streams

    def _read(self, pipe: int) -> None:
        while chunk := os.read(pipe, _KEPT_BYTES):
            self._stderr = (self._stderr + chunk)[-_KEPT_BYTES:]
        os.close(pipe)
        self.has_ended = True

    def clue(self) -> str:
        """This may block for a moment, while the last output arrives."""
        if self._reader:
            self._reader.join(0.5)
        said = " ".join(secrets.redact(self._stderr.decode(errors="replace")).split())
        return said and f"Its last output: {said[-_QUOTED_CHARS:]}"


class Address:
    """A server over streamable HTTP."""

    has_ended = False

    def __init__(self, server: McpServerSettings) -> None:
        self._server, self._status = server, 200

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        url = self._server.url or ""
        async with (
            httpx2.AsyncClient(
                headers=self._server.headers,
                proxy=http.proxy_for(url),
                verify=http.ssl_context(),
                trust_env=False,
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                event_hooks={"response": [self._note]},
            ) as client,
            streamable_http_client(
                url,
                http_client=client,
                max_sse_event_size=MAX_RESULT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code

    def clue(self) -> str:
        if self._status in (401, 403):
            return f"It answered HTTP {self._status}. Check the key in its `headers`."
        if self._status in (404, 405):
            return (
                f"It answered HTTP {self._status}. Check its `url`, which often ends in /mcp. "
                "The older SSE transport isn't supported."
            )
        return (
            f"It answered HTTP {self._status}." if self._status >= httpx2.codes.BAD_REQUEST else ""
        )
