"""Forks, kills and reaps children. It is sent only descriptors, so no call leaves a trace in it."""

import contextlib
import os
import select
import signal
import socket
import traceback
from typing import NoReturn

from deskhand.tools.python.backends.local import wire
from deskhand.tools.python.backends.local.inside import call
from deskhand.tools.python.backends.local.inside.confine import Confinement


def serve(control: socket.socket, confinement: Confinement) -> None:
    """Returns, with every child dead, when Deskhand closes `control`."""
    children = _Children(confinement)
    ended, wake = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    try:
        while True:
            poll = select.poll()
            for source in (control.fileno(), ended, *children.watched):
                poll.register(source, select.POLLIN)
            ready = {source for source, _ in poll.poll()}
            for lifeline in ready & children.watched.keys():
                children.kill(lifeline)
            if ended in ready:
                os.read(ended, 4096)
                children.reap()
            if control.fileno() in ready:
                message, handles, *_ = socket.recv_fds(control, 16, 3)
                if not message:
                    return
                children.fork(*handles)
    finally:
        children.kill_all()


class _Children:
    def __init__(self, confinement: Confinement) -> None:
        self._confinement = confinement
        self._lifelines: dict[int, int] = {}
        #: The process behind each lifeline that is still open at Deskhand's end.
        self.watched: dict[int, int] = {}

    def fork(self, lifeline: int, channel: int, output: int) -> None:
        server = os.getpid()
        try:
            pid = os.fork()
        except OSError as error:
            with contextlib.suppress(OSError):
                os.write(output, str(error).encode())
            os.close(lifeline)
        else:
            if pid == 0:
                self._become_child(server, channel, output)
            self._lifelines[pid], self.watched[lifeline] = lifeline, pid
        os.close(channel)
        os.close(output)

    def reap(self) -> None:
        while self._lifelines:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return
            lifeline = self._lifelines.pop(pid)
            self.watched.pop(lifeline, None)
            with contextlib.suppress(OSError):
                os.write(lifeline, b"%d" % os.waitstatus_to_exitcode(status))
            os.close(lifeline)

    def kill(self, lifeline: int) -> None:
        os.kill(self.watched.pop(lifeline), signal.SIGKILL)
        with contextlib.suppress(OSError):
            os.write(lifeline, wire.MARK)

    def kill_all(self) -> None:
        for pid in self._lifelines:
            os.kill(pid, signal.SIGKILL)
        for pid in self._lifelines:
            os.waitpid(pid, 0)

    def _become_child(self, server: int, channel: int, output: int) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.closerange(3, channel)
            os.closerange(channel + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)  # noqa: PTH208
            call.serve(socket.socket(fileno=channel), self._confinement, server)
            os._exit(0)
        except BaseException:
            traceback.print_exc(limit=0)
        finally:
            os._exit(1)
