"""Everything that a child does to itself before it sees any code."""

import contextlib
import ctypes
import math
import os
import resource
import socket
from pathlib import Path

from landlock import FSAccess, Ruleset

from deskhand.tools.python.backends.local import limits, wire
from deskhand.tools.python.backends.local.inside import kernel, namespaces, syscalls

_LONGEST_SECONDS = 10**9


class Confinement:
    """Prepared once in the server, and applied in each child."""

    def __init__(self, readable: list[Path], has_namespaces: bool) -> None:
        self.readable = readable
        self._has_namespaces = has_namespaces
        self._filter = syscalls.Filter()

    def apply(self, channel: socket.socket, folder: Path, packages: Path | None) -> int:
        """Returns the bytes of address space that the libraries already take up."""
        readable = self.readable if packages is None else [*self.readable, packages]
        with contextlib.suppress(OSError):  # if memory runs short, this goes before Deskhand
            Path("/proc/self/oom_score_adj").write_text("1000")
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        process = os.open("/proc/self", os.O_RDONLY)
        if self._has_namespaces:
            namespaces.hide_files(folder, readable)
        os.chdir(folder)
        # With these Deskhand watches the child and reads its files, in whatever namespace.
        handles = [process, os.open(".", os.O_RDONLY)]
        socket.send_fds(channel, [wire.MARK], handles)
        for handle in handles:
            os.close(handle)
        _lower(resource.RLIMIT_FSIZE, limits.DISK_BYTES)
        _lower(resource.RLIMIT_NOFILE, limits.OPEN_FILES)
        _lower(resource.RLIMIT_SIGPENDING, limits.OPEN_FILES)
        _restrict_files(folder, readable)
        kernel.drop_capabilities()
        self._filter.load()
        return pages * resource.getpagesize()


def cap_job(address_space: int, timeout: float) -> None:
    """The limits that come with the job. Soft and hard alike, so that code can't raise them."""
    _lower(resource.RLIMIT_AS, address_space)
    # Deskhand keeps the time. This stops a busy child even while Deskhand is suspended.
    seconds = min(timeout * (os.cpu_count() or 1), _LONGEST_SECONDS)
    _lower(resource.RLIMIT_CPU, math.ceil(seconds) + 60)


def _lower(kind: int, limit: int) -> None:
    hard = resource.getrlimit(kind)[1]
    limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
    resource.setrlimit(kind, (limit, limit))


def _restrict_files(folder: Path, readable: list[Path]) -> None:
    special = FSAccess.MAKE_CHAR | FSAccess.MAKE_BLOCK | FSAccess.MAKE_SOCK | FSAccess.MAKE_FIFO
    ctypes.set_errno(0)  # the binding takes an earlier call's errno for its own
    rules = Ruleset()
    for path in readable:
        listing = FSAccess.READ_DIR if path.is_dir() else FSAccess(0)
        rules.allow(path, rules=FSAccess.READ_FILE | listing)
    rules.allow(os.devnull, rules=FSAccess.WRITE_FILE)
    rules.allow(folder, rules=FSAccess.all() & ~(special | FSAccess.MAKE_SYM | FSAccess.EXECUTE))
    rules.apply()
    os.close(rules._fd)  # the binding has no way to close it
