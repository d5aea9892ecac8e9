"""Deskhand's handle on one child: hands it a job, holds it to the caps, and sees it dead."""

import codecs
import contextlib
import os
import select
import socket
import tempfile
import time
import weakref
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from deskhand.core.arrow import MAX_TABLE_BYTES
from deskhand.tools.python.backends.base import Job, Outcome
from deskhand.tools.python.backends.local import folders, limits, wire
from deskhand.tools.python.backends.local.report import UNREADABLE, Reply, read_outcome
from deskhand.tools.python.backends.printed import TOO_MUCH, Printed, timed_out

_TICK_SECONDS = 0.02
_SETUP_SECONDS = 120
_DEATH_SECONDS = 10
_REPLY_BYTES = MAX_TABLE_BYTES + (16 << 20)
_STOPPED = "The code was stopped before it finished."


class ChildLost(Exception):
    """The child was gone, or failed to confine itself, before it was given any code."""


class Child:
    """The server kills it when `_lifeline` closes, says so there, and adds the exit status."""

    def __init__(self, control: socket.socket, parent_folder: Path, packages: Path | None) -> None:
        self._held = contextlib.ExitStack()
        # Only descriptors: the server's own clean-up covers the folder of a forgotten spare.
        self._release = weakref.finalize(self, self._held.close)
        self._output, self._reply = Printed(), Reply()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._path: Path | None = None
        try:
            with contextlib.ExitStack() as theirs:
                ends = [self._connect(socket.socketpair(), theirs) for _ in range(2)]
                (self._lifeline, lifeline), (self._channel, channel) = ends
                self._printed, printed = os.pipe()
                self._held.callback(os.close, self._printed)
                theirs.callback(os.close, printed)
                self._path = Path(tempfile.mkdtemp(dir=parent_folder))
                setup = {"folder": str(self._path), "packages": packages and str(packages)}
                self._channel.sendall(wire.line(setup))
                socket.send_fds(control, [b"fork"], [lifeline, channel, printed])
        except OSError as error:
            self.close()
            raise ChildLost(str(error)) from None

    def wait_until_confined(self) -> None:
        self._channel.settimeout(_SETUP_SECONDS)
        try:
            handles = socket.recv_fds(self._channel, 1, 2)[1]
            for handle in handles:
                os.set_inheritable(handle, False)
                self._held.callback(os.close, handle)
            self._process, self._folder = handles
            # A spare may have died since it said so, and then its channel has closed.
            if self._channel.recv(1) == wire.MARK and not _readable([self._channel.fileno()], 0):
                return
        except (OSError, ValueError):
            pass
        self._kill()
        self.close()
        lines = str(self._output).strip().splitlines()
        raise ChildLost(lines[-1] if lines else "its process ended")

    def send(self, job: Job) -> None:
        """Returns when the code starts. If the child fails first, `finish` says why."""
        request = {
            "code": job.code,
            "tables": list(job.tables),
            "timeout": job.timeout,
            "memory_mb": job.memory_mb,
        }
        with contextlib.suppress(OSError), self._channel.makefile("wb") as file:
            file.write(wire.line(request))
            for table in job.tables.values():
                with pa.ipc.new_stream(file, table.schema) as stream:
                    stream.write_table(table)
        with contextlib.suppress(OSError):
            self._channel.recv(1)

    def finish(self, job: Job, is_cancelled: Callable[[], bool]) -> Outcome:
        cap = self._watch(job.timeout, is_cancelled)
        status = self._kill()
        if is_cancelled():
            return Outcome(output=str(self._output), error=_STOPPED)
        cap = cap or folders.cap_passed(self._folder)
        return read_outcome(job, str(self._output), self._reply, self._folder, cap, status)

    def close(self) -> None:
        self._release()
        if self._path is not None:
            folders.remove(self._path)

    def _connect(
        self, pair: tuple[socket.socket, socket.socket], theirs: contextlib.ExitStack
    ) -> tuple[socket.socket, int]:
        return self._held.enter_context(pair[0]), theirs.enter_context(pair[1]).fileno()

    def _watch(self, timeout: float, is_cancelled: Callable[[], bool]) -> str | None:
        """Read until the child has replied or ended, or return the cap that it hit."""
        started = checked = time.monotonic()
        channel, lifeline = self._channel.fileno(), self._lifeline.fileno()
        sinks = {self._printed: self._print, channel: self._reply.add}
        while not (is_cancelled() or (channel not in sinks and self._reply.has_header())):
            ready = _readable([*sinks, lifeline], _TICK_SECONDS)
            if ready == [lifeline]:
                return None
            for source in sinks.keys() & ready:
                if data := _read(source):
                    sinks[source](data)
                else:
                    del sinks[source]
            if self._output.overflowed or self._reply.size > _REPLY_BYTES:
                return TOO_MUCH if self._output.overflowed else UNREADABLE
            now = time.monotonic()
            if now - started > timeout:
                return timed_out(timeout)
            if now - checked >= _TICK_SECONDS:
                if cap := self._cap_passed():
                    return cap
                checked = time.monotonic()
        return None

    def _cap_passed(self) -> str | None:
        """The caps that rlimits can't hold: RLIMIT_NPROC spares root, RLIMIT_FSIZE is per file."""
        try:
            if os.stat("task", dir_fd=self._process).st_nlink - 2 > limits.THREADS + 1:
                return limits.TOO_MANY_THREADS
        except OSError:  # it has just ended
            return None
        return folders.cap_passed(self._folder, self._process)

    def _kill(self) -> int | None:
        """Returns the exit status, 0 if it had replied, or None if the server is gone."""
        status = None
        with contextlib.suppress(OSError, ValueError), self._lifeline.makefile("rb") as news:
            self._lifeline.settimeout(_DEATH_SECONDS)
            self._lifeline.shutdown(socket.SHUT_WR)
            first = news.read(1)
            # Once killed it runs no more code, so there is no need to wait while it is torn down.
            if first and self._reply.has_header():
                status = 0
            else:
                status = int((first + news.read()).removeprefix(wire.MARK))
        if _readable([self._printed], 0):
            self._print(_read(self._printed))
        self._output.add(self._decoder.decode(b"", final=True))
        return status

    def _print(self, data: bytes) -> None:
        self._output.add(self._decoder.decode(data))


def _readable(sources: list[int], seconds: float) -> list[int]:
    poll = select.poll()
    for source in sources:
        poll.register(source, select.POLLIN)
    return [source for source, _ in poll.poll(seconds * 1000)]


def _read(source: int) -> bytes:
    try:
        return os.read(source, 1 << 20)
    except ConnectionError:
        return b""
