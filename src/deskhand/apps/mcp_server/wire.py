"""The process's real stdin and stdout, kept for the protocol alone."""

import os
from collections.abc import AsyncIterator
from pathlib import Path

import anyio

from deskhand.apps.cli.streams import MAX_INPUT_CHARS, Stream
from deskhand.core.threads import in_thread


class Wire(anyio.AsyncFile[str]):
    """Waits on daemon threads: anyio's own would hold up the exit until the client next wrote."""

    def __init__(self, stdout: int) -> None:
        """From now on, tools and their children find stdin empty."""
        self._in = open(os.dup(0), encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        self._out = Stream(stdout, "utf-8")
        self.is_terminal = self._in.isatty()
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        super().__init__(self._in)

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await in_thread(self._line):
            yield line

    async def write(self, text: str) -> int:
        return await in_thread(lambda: self._out.write(text))

    async def flush(self) -> None:
        """Each line is flushed as it is written."""

    def _line(self) -> str:
        """Only the start of too long a line, which the SDK then rejects as malformed."""
        line = rest = self._in.readline(MAX_INPUT_CHARS)
        while rest and not rest.endswith("\n"):
            rest = self._in.readline(MAX_INPUT_CHARS)
        return line
