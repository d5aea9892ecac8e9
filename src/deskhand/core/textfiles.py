"""Reads the text files that people save, whatever their editor chose."""

from pathlib import Path

from deskhand.core.errors import SetupError

# Left to consider every encoding, the detector reads short GBK files as Big5.
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]


def read_text(path: Path) -> str:
    from charset_normalizer import from_path

    try:
        match = from_path(path, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    except OSError as error:
        raise SetupError(f"Can't read {path}: {error.strerror}.") from error
    if match is None:
        raise SetupError(f"{path} isn't text in a known encoding. Save it as UTF-8.")
    return str(match)
