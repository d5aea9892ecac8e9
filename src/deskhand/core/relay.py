"""Lets a plain coroutine report events to the generator that waits for it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, Self, TypeVar

from deskhand.core.events import Event
from deskhand.core.model import Emit

T = TypeVar("T")


class Relay(Generic[T]):
    """Iterate it for the events, then read `result`. Leaving the block early cancels the work."""

    def __init__(self, work: Callable[[Emit], Coroutine[Any, Any, T]]) -> None:
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._task = asyncio.create_task(self._run(work))

    async def _run(self, work: Callable[[Emit], Coroutine[Any, Any, T]]) -> T:
        try:
            return await work(self._events.put_nowait)
        finally:
            self._events.put_nowait(None)

    @property
    def result(self) -> T:
        return self._task.result()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        event = await self._events.get()
        if event is None:
            self._task.result()
            raise StopAsyncIteration
        return event

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._task.cancel():
            await asyncio.wait([self._task])
        if not self._task.cancelled():
            self._task.exception()  # it was raised above, or is moot: don't let asyncio log it
