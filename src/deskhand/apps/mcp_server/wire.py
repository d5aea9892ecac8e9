"""The process's real stdin and stdout, kept for the protocol alone."""

import json
import os
import re
import threading
from collections.abc import AsyncIterator
from pathlib import Path

import anyio
from mcp.types import INVALID_REQUEST

from deskhand.apps.cli.streams import MAX_INPUT_CHARS, Stream
from deskhand.core.threads import in_thread

# A request's id comes before its parameters or after them, whichever SDK wrote it.
_EDGE_CHARS = 500
_ID = r'"id"\s*:\s*(0|-?[1-9]\d*|"[\w .:-]*")'
_FIRST_ID = re.compile(r"\s*\{[^{]*?" + _ID)
_LAST_ID = re.compile(_ID + r"[^}]*\}\s*\Z")


class Wire(anyio.AsyncFile[str]):
    """Waits on daemon threads: anyio's own would hold up the exit until the client next wrote."""

    def __init__(self, stdout: int) -> None:
        """From now on, tools and their children find stdin empty."""
        self._in = open(os.dup(0), encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        self._out = Stream(stdout, "utf-8")
        self._sending = threading.Lock()
        self.is_terminal = self._in.isatty()
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        super().__init__(self._in)

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await in_thread(self._line):
            yield line

    async def write(self, text: str) -> int:
        return await in_thread(lambda: self._send(text))

    async def flush(self) -> None:
        """Each line is flushed as it is written."""

    def _line(self) -> str:
        while len(line := self._in.readline(MAX_INPUT_CHARS)) == MAX_INPUT_CHARS:
            if line.endswith("\n"):
                break
            self._refuse(line)
        return line

    def _refuse(self, start: str) -> None:
        """Skip the rest of too long a message, and answer it, or the client would wait for ever."""
        end = start
        while not end.endswith("\n") and (more := self._in.readline(MAX_INPUT_CHARS)):
            end = end[-_EDGE_CHARS:] + more
        found = _FIRST_ID.match(start[:_EDGE_CHARS]) or _LAST_ID.search(end[-_EDGE_CHARS:])
        cause = f"The message has over {MAX_INPUT_CHARS:,} characters. Send less."
        error = {"code": INVALID_REQUEST, "message": cause}
        reply = {"jsonrpc": "2.0", "id": json.loads(found[1]) if found else None, "error": error}
        self._send(json.dumps(reply) + "\n")

    def _send(self, text: str) -> int:
        with self._sending:
            return self._out.write(text)
