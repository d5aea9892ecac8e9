"""Deskhand's handle on the fork server, which every backend in the process shares."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
import weakref
from pathlib import Path

from deskhand.tools.python.backends.base import Unavailable
from deskhand.tools.python.backends.local import launch, selftest
from deskhand.tools.python.backends.local.child import Child, ChildLost
from deskhand.tools.python.backends.local.folders import remove

_START_SECONDS = 180
_STOP_SECONDS = 2


class Server:
    """It exits when its control socket closes, which this process's death also causes."""

    def __init__(self, namespaces: bool) -> None:
        self._lock = threading.Lock()
        self._spare: Child | None = None
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._processes: list[subprocess.Popen[bytes]] = []
        self.folder = Path(tempfile.mkdtemp(prefix="deskhand-sandbox-")).resolve()
        self._stop = weakref.finalize(self, _stop, self._control, self._processes, self.folder)
        _servers.add(self)
        try:
            with theirs:
                self._launch(theirs, namespaces)
            self.has_namespaces = self._await_greeting() == b"namespaces"
            selftest.run(self.fork(), self.folder)
            self.fork_ahead()
        except BaseException:
            self.stop()
            raise

    def is_alive(self) -> bool:
        if not self._stop.alive or not self.folder.is_dir():
            return False
        try:
            return self._control.recv(1, socket.MSG_DONTWAIT) != b""
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def fork(self, packages: Path | None = None) -> Child:
        """A child that is confining itself. It can read `packages`, so a spare won't do then."""
        if packages is None:
            with self._lock:
                spare, self._spare = self._spare, None
            if spare is not None:
                return spare
        return Child(self._control, self.folder, packages)

    def fork_ahead(self) -> None:
        with self._lock, contextlib.suppress(ChildLost):  # the next call will start a new server
            if self._spare is None:
                self._spare = Child(self._control, self.folder, None)

    def stop(self) -> None:
        self._stop()
        with self._lock:
            spare, self._spare = self._spare, None
        if spare is not None:
            spare.close()

    def disown(self) -> None:
        """In a fork of this process, leave the server to the original."""
        self._stop.detach()
        self._control.close()
        self._lock = threading.Lock()
        self._spare = None

    def _launch(self, control: socket.socket, namespaces: bool) -> None:
        with (self.folder / "log").open("wb") as log:
            process = subprocess.Popen(
                launch.command(control.fileno(), self.folder, namespaces),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[control.fileno()],
                env=launch.environment(self.folder),
                cwd=self.folder,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
        self._processes.append(process)

    def _await_greeting(self) -> bytes:
        self._control.settimeout(_START_SECONDS)
        if greeting := self._control.recv(64):
            self._control.settimeout(None)
            return greeting
        log = (self.folder / "log").read_text("utf-8", "replace").strip().splitlines()
        raise Unavailable(f"The local sandbox didn't start: {log[-1] if log else 'it crashed'}")


def _stop(control: socket.socket, processes: list["subprocess.Popen[bytes]"], folder: Path) -> None:
    with control:
        control.shutdown(socket.SHUT_RDWR)
    for process in processes:
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
    remove(folder)


class Share:
    """Keeps one server running for as long as it has a user."""

    def __init__(self, namespaces: bool) -> None:
        self._namespaces = namespaces
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._users: weakref.WeakKeyDictionary[object, Server] = weakref.WeakKeyDictionary()

    def join(self, user: object) -> Server:
        with self._lock:
            server = next(iter(self._users.values()), None)
            if server is None or not server.is_alive():
                if server is not None:
                    server.stop()
                try:
                    server = Server(self._namespaces)
                except (OSError, ChildLost) as error:
                    raise Unavailable(f"The local sandbox didn't start: {error}") from None
                self._users.update(dict.fromkeys(self._users, server))
            self._users[user] = server
            return server

    def leave(self, user: object) -> None:
        with self._lock:
            server = self._users.pop(user, None)
            if server is not None and not self._users:
                server.stop()


def _after_fork() -> None:
    for server in _servers:
        server.disown()
    for share in SHARES.values():
        share.reset()


SHARES = {namespaces: Share(namespaces) for namespaces in (True, False)}
_servers: weakref.WeakSet[Server] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
