"""Crossing between sync and async code, on daemon threads so that a stuck tool can't block exit."""

import asyncio
import contextlib
import contextvars
import os
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 10
_CLEANUP_SECONDS = 5


class _Pool:
    """Grows on demand: with a fixed size, timed-out calls would starve the later ones."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        context = contextvars.copy_context()
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="deskhand", daemon=True).start()
        self._jobs.put((future, lambda: context.run(function)))
        return future

    def _work(self) -> None:
        while True:
            try:
                _settle(*self._jobs.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return
            else:
                self._idle.release()


def _settle(future: Future[T], function: Callable[[], T]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(function())
    except StopIteration as error:  # asyncio futures refuse it, and would never finish
        future.set_exception(RuntimeError(repr(error)))
    except BaseException as error:
        future.set_exception(error)


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


async def in_thread(function: Callable[[], T]) -> T:
    """Run blocking code in Deskhand's pool. Cancelling stops the wait, not the code."""
    return await asyncio.wrap_future(_pool.submit(function))


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end from sync code, even inside a running loop. Ctrl-C cancels it."""
    started: Future[Callable[[], object]] = Future()

    async def main() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        started.set_result(lambda: loop.is_closed() or loop.call_soon_threadsafe(task.cancel))
        return await coroutine

    finished = _pool.submit(lambda: asyncio.run(main()))
    try:
        return finished.result()
    except KeyboardInterrupt:
        with contextlib.suppress(TimeoutError):
            started.result(_CLEANUP_SECONDS)()
            finished.exception(_CLEANUP_SECONDS)
        raise
