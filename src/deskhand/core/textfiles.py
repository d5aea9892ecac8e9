"""Reads the text files that people save, whatever their editor chose."""

from pathlib import Path
from typing import TextIO

from deskhand.core.errors import SetupError

# Left to consider every encoding, the detector mistakes short files for rarer ones.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_SAMPLE_BYTES = 64 * 1024


def read_text(path: Path) -> str:
    try:
        with open_text(path) as file:
            return file.read()
    except OSError as error:
        raise SetupError(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise SetupError(f"{path} isn't text in a known encoding. Save it as UTF-8.") from error


def open_text(path: Path) -> TextIO:
    """Open a file of any size, with its line ends kept. Reading may raise UnicodeError."""
    encoding = None
    if sample := _sample(path):
        from chardet import detect

        encoding = detect(sample, include_encodings=_ENCODINGS, no_match_encoding="utf-8")[
            "encoding"
        ]
    return path.open(encoding=encoding or "utf-8", newline="")


def _sample(path: Path) -> bytes:
    """The first lines that aren't ASCII. Those that are would only drown the evidence."""
    sample = b""
    with path.open("rb") as file:
        while chunk := file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES):
            if b"\0" in chunk or chunk.startswith((b"\xff\xfe", b"\xfe\xff")):
                return sample or chunk  # UTF-16 can't be cut into lines as bytes
            if not chunk.isascii():
                sample += b"".join(line for line in chunk.splitlines(True) if not line.isascii())
            if len(sample) > _SAMPLE_BYTES:
                break
    return sample
