"""The system calls that `os` lacks."""

import ctypes
import os
import signal

_PR_SET_PDEATHSIG = 1
_CAPABILITY_VERSION_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> None:
    """Call a function of libc that returns -1 on failure."""
    result = _libc[name](*map(_to_c, arguments))
    number = ctypes.set_errno(0)  # the Landlock binding would take it for its own
    if result == -1:
        raise OSError(number, f"{name}: {os.strerror(number)}")


def die_with_parent() -> None:
    call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def drop_capabilities() -> None:
    """For good: only running a program could bring them back, and seccomp forbids that."""
    call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)())


def _to_c(argument: object) -> object:
    if isinstance(argument, str | os.PathLike):
        return os.fsencode(argument)
    return ctypes.c_long(argument) if isinstance(argument, int) else argument
