"""Which files Python and its libraries need. Code can read these and no others."""

import re
import sys
import zoneinfo
from collections.abc import Iterable
from pathlib import Path

_SYSTEM = (
    *("/dev/null", "/dev/zero", "/dev/urandom", "/etc/ld.so.cache", "/etc/localtime"),
    *("/usr/share/fonts", "/usr/lib/locale", *zoneinfo.TZPATH),
)


def readable_paths(fonts: Iterable[Path], private: Iterable[Path]) -> list[Path]:
    """`sys.path` has only libraries here. No folder is granted that holds a private one."""
    private = list(private)
    paths = {*map(Path, (*sys.path, *_SYSTEM)), *fonts}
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
