"""One connection, on a thread and an event loop of its own, so that any run can use it."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from mcp import Client

from deskhand.core.settings import McpServerSettings
from deskhand.integrations.mcp.transports import Address, Program

T = TypeVar("T")

_THREAD = "deskhand-mcp"
_CLOSING_SECONDS = 8


class Gone(Exception):
    """The connection ended under a request."""


class Link:
    def __init__(self, server: McpServerSettings) -> None:
        self.transport = Program(server) if server.command else Address(server)
        self._seconds, self._is_over = server.start_timeout, False
        self._lock, self._loop = threading.Lock(), asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._client: Future[Client] = Future()
        self._client.set_running_or_notify_cancel()  # a caller that gives up mustn't cancel it
        _mute_libraries()
        self._thread = threading.Thread(target=self._run, name=_THREAD, daemon=True)
        self._thread.start()

    @property
    def is_usable(self) -> bool:
        return self._thread.is_alive() and not (self._is_over or self.transport.has_ended)

    async def started(self) -> None:
        await asyncio.wrap_future(self._client)

    async def request(self, send: Callable[[Client], Coroutine[Any, Any, T]]) -> T:
        """From any loop, once started. Cancelling it tells the server to stop."""
        with self._lock:
            if self._is_over:
                raise Gone
            reply = asyncio.run_coroutine_threadsafe(send(self._client.result()), self._loop)
        try:
            return await asyncio.wrap_future(reply)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise Gone from None

    def stop(self) -> None:
        with self._lock:
            if not self._is_over:
                self._is_over = True
                self._loop.call_soon_threadsafe(self._stopping.set)

    def close(self) -> None:
        self.stop()
        if threading.current_thread() is not self._thread:
            self._thread.join(_CLOSING_SECONDS)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        holding = asyncio.create_task(self._hold())
        stopping = asyncio.create_task(self._stopping.wait())
        await asyncio.wait([holding, stopping], return_when=asyncio.FIRST_COMPLETED)
        if not self._client.done():
            holding.cancel()
        await asyncio.wait([holding])

    async def _hold(self) -> None:
        failure: Exception = Gone()
        try:
            async with (
                asyncio.timeout(self._seconds) as clock,
                Client(self.transport.open(), cache=None, validate_tool_results=False) as client,
            ):
                clock.reschedule(None)
                self._client.set_result(client)
                await self._stopping.wait()
        except Exception as error:
            failure = error
        finally:
            self.stop()
            if not self._client.done():
                self._client.set_exception(failure)


def _mute_libraries() -> None:
    """On our threads only. They log a server's raw output, and addresses with keys in them."""
    for name, logger in list(logging.root.manager.loggerDict.items()):
        is_theirs = name.partition(".")[0] in ("mcp", "client", "httpx2", "httpcore2")
        if is_theirs and isinstance(logger, logging.Logger):
            logger.addFilter(_is_from_elsewhere)


def _is_from_elsewhere(record: logging.LogRecord) -> bool:
    return record.threadName != _THREAD
