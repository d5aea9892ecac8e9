"""Which files Python and its libraries need. Code can read these and no others."""

import re
import sys
import sysconfig
import zoneinfo
from collections.abc import Iterable
from pathlib import Path

from deskhand.tools.python.backends.local.launch import SITE_FOLDERS

_SYSTEM = (
    *("/dev/null", "/dev/zero", "/dev/urandom", "/etc/ld.so.cache", "/etc/localtime"),
    *("/usr/share/fonts", "/usr/lib/locale", *zoneinfo.TZPATH),
)


def readable_paths(fonts: Iterable[Path], private: Iterable[Path]) -> list[Path]:
    """No folder is granted that holds a private one."""
    # A library installed beside the user's own files is granted, but not the folder around it.
    mixed = {folder for folder in map(Path, sys.path) if not _has_only_libraries(folder)}
    private = [*private, *(folder.resolve() for folder in mixed)]
    paths = {*map(Path, (*sys.path, *_SYSTEM)), *fonts}
    for name, module in sys.modules.items():
        if name != "deskhand" and "." not in name:
            paths |= {p for p in map(Path, getattr(module, "__path__", ())) if p.parent in mixed}
    loaded = re.findall(r" (/.*\.so[.\d]*)$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    # Modules that are imported later find their shared libraries beside those already loaded.
    for folder in {Path(library).parent for library in loaded}:
        paths.add(folder)
        if folder.is_relative_to("/usr"):  # the loader may know /usr/lib as /lib
            alias = "/" / folder.relative_to("/usr")
            paths.add(alias if alias.resolve() == folder else folder)
    paths = {
        path
        for path in paths
        if path.exists() and not any(folder.is_relative_to(path.resolve()) for folder in private)
    }
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


def _has_only_libraries(folder: Path) -> bool:
    is_standard = (
        folder.is_relative_to(sysconfig.get_path("stdlib")) or folder.name == "lib-dynload"
    )
    return is_standard or folder.name in SITE_FOLDERS or not folder.is_dir()
