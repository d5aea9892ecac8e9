"""A quick look at whether this machine has what the sandbox needs."""

import ctypes
import importlib
import platform
import struct
import sys
from pathlib import Path

from deskhand.tools.python.backends.base import Unavailable

_MACHINES = ("x86_64", "aarch64")


def check() -> None:
    if platform.system() != "Linux":
        raise Unavailable(f"The local sandbox needs Linux, and this is {platform.system()}.")
    if platform.machine() not in _MACHINES or struct.calcsize("P") != 8:
        raise Unavailable("The local sandbox needs a 64-bit Python on x86-64 or aarch64.")
    if not sys.executable or not Path("/proc/self/task").is_dir():
        raise Unavailable("The local sandbox needs a Python executable and a mounted /proc.")
    try:
        importlib.import_module("pyseccomp")
    except (ImportError, RuntimeError, OSError, AttributeError) as error:
        raise Unavailable(
            f"The local sandbox needs libseccomp ({error}). Install libseccomp2 or libseccomp."
        ) from None
    try:
        import landlock

        ctypes.set_errno(0)  # the binding takes an earlier call's errno for its own
        landlock.landlock_abi_version()
    except ImportError as error:
        raise Unavailable(f"The local sandbox can't start ({error}). Reinstall Deskhand.") from None
    except (OSError, ValueError):  # ValueError: the binding couldn't read the kernel's version
        raise Unavailable(
            "The local sandbox needs Linux 5.13 or later with Landlock switched on, "
            f"and this kernel ({platform.release()}) doesn't offer it."
        ) from None
