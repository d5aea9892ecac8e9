"""The server's namespaces, and each child's private view of the files."""

import ctypes
import os
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from deskhand.tools.python.backends.local import limits
from deskhand.tools.python.backends.local.inside import kernel

_NEWNS, _NEWUTS, _NEWIPC = 0x20000, 0x4000000, 0x8000000
_NEWUSER, _NEWPID, _NEWNET = 0x10000000, 0x20000000, 0x40000000
_NOSUID, _NODEV, _BIND, _RECURSIVE, _PRIVATE = 0x2, 0x4, 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 0x1


def are_allowed(folder: Path) -> bool:
    """Try every step in a throw-away process: some systems allow only the first."""
    if (pid := os.fork()) == 0:
        try:
            enter()
            hide_files(folder, [Path(sysconfig.get_path("stdlib")), Path(os.devnull)])
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def enter() -> None:
    """Leave the network and the other processes behind. The next fork becomes process 1."""
    user, group = os.geteuid(), os.getegid()
    kernel.call("unshare", _NEWUSER | _NEWPID | _NEWNET | _NEWIPC | _NEWUTS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def hide_files(folder: Path, readable: Iterable[Path]) -> None:
    """Move to a root with only `readable`, read-only, and a small disk in memory at `folder`."""
    kernel.call("unshare", _NEWNS)
    kernel.call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)
    kernel.call("mount", "tmpfs", folder, "tmpfs", _NOSUID, "size=1m")
    for path in sorted(readable):
        target = folder / path.relative_to("/")
        if target.exists():  # it came with a folder above it
            continue
        if path.is_dir():
            target.mkdir(parents=True)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch()
        kernel.call("mount", path, target, None, _BIND | _RECURSIVE, None)
    own = folder / folder.relative_to("/")
    own.mkdir(parents=True, exist_ok=True)
    attributes = (ctypes.c_uint64 * 4)(_READ_ONLY)
    size = ctypes.sizeof(attributes)
    kernel.call("syscall", _MOUNT_SETATTR, _AT_FDCWD, folder, _AT_RECURSIVE, attributes, size)
    # A little over the caps, so that Deskhand sees which one was passed.
    room = f"size={limits.DISK_BYTES + (8 << 20)},nr_inodes={limits.FILES + 16},mode=700"
    kernel.call("mount", "tmpfs", own, "tmpfs", _NOSUID | _NODEV, room)
    os.chroot(folder)
