"""The user's certificate authorities, for clients that can't take an SSLContext."""

import os
from pathlib import Path

from deskhand.core import http


def named_certificates() -> bytes:
    """Every certificate that the environment names, as PEM. Empty if it names none."""
    named = http.named_authorities()
    if named:
        http.ssl_context()  # says which variable is wrong
    places = {Path(place) for _, value in named for place in value.split(os.pathsep) if place}
    # OpenSSL finds a folder's certificates by hashed names, such as 5ed36f99.0.
    files = {file for p in places for file in (p.glob("*.[0-9]") if p.is_dir() else [p])}
    return b"\n".join(file.read_bytes() for file in sorted(files) if file.is_file())
