"""Before any code runs, a child proves that it is confined, on a file made for the purpose."""

import contextlib
from pathlib import Path

from deskhand.tools.python.backends.base import Job, Unavailable
from deskhand.tools.python.backends.local.child import Child

_CODE = """
import ctypes, os, socket

def works(attempt):
    try:
        return attempt() is not False
    except OSError:
        return False

def has_capabilities():
    sets = (ctypes.c_uint32 * 6)(1)  # stays so if the call fails
    ctypes.CDLL(None).capget((ctypes.c_uint32 * 2)(0x20080522, 0), sets)
    return any(sets)

attempts = {
    "read a file": lambda: open(canary).close(),
    "write a file": lambda: open(canary, "a").close(),
    "empty a file": lambda: os.open(canary, os.O_RDONLY | os.O_TRUNC),
    "list a folder": lambda: os.listdir(os.path.dirname(canary)),
    "open a socket": lambda: socket.socket().close(),
    "signal a process": lambda: os.kill(os.getppid(), 0),
    "start a process": lambda: os.fork() or os._exit(0),
    "keep privileges": has_capabilities,
}
print(", ".join(name for name, attempt in attempts.items() if works(attempt)), end="")
import colorsys, pandas.io.formats.xml  # not loaded ahead, so these show that libraries can be read
"""


def run(child: Child, folder: Path) -> None:
    canary = folder / "canary"
    canary.write_text("canary")
    job = Job(code=f"canary = {str(canary)!r}{_CODE}", timeout=60, new_folder=lambda: folder)
    with contextlib.closing(child):
        child.wait_until_confined()
        child.send(job)
        outcome = child.finish(job, lambda: False)
    if outcome.error:
        raise Unavailable(
            f"The local sandbox failed its self-test: {outcome.error.splitlines()[-1]}"
        )
    if outcome.output:
        raise Unavailable(f"The local sandbox failed its self-test: code could {outcome.output}.")
