"""Short digests that show a change, and hold no secret."""

import functools
import hashlib
from pathlib import Path

from deskhand.core import jsontext, secrets

# A larger file is known by its size and time, which a fresh copy changes.
_MOST_HASHED_BYTES = 256 * 1024 * 1024


def digest(value: object) -> str:
    return hashlib.sha256(jsontext.dumps(value).encode()).hexdigest()[:16]


def stamp(place: str) -> str:
    """A file's contents, or a server's address without its password."""
    if "://" in place and not place.startswith(("sqlite", "duckdb")):
        return digest(secrets.redact(place))
    path = Path(place.split(":///", 1)[-1]).expanduser()
    parts = [path.name]
    for file in (path, Path(f"{path}-wal"), Path(f"{path}.wal")):
        if file.is_file() and (status := file.stat()).st_size:
            parts.append(_contents(file.absolute(), status.st_size, status.st_mtime_ns))
    return digest(parts)


@functools.lru_cache(1024)
def _contents(path: Path, size: int, changed: int) -> str:
    if size > _MOST_HASHED_BYTES:
        return f"{size} {changed}"
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:  # whoever opens it for use says why
        return ""
