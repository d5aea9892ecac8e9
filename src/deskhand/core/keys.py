"""Finds API keys: in the environment, or else in the current folder's `.env`."""

import io
import os
from pathlib import Path

from deskhand.core import secrets
from deskhand.core.textfiles import read_text


def find_key(variable: str) -> str | None:
    key = os.environ.get(variable, "").strip() or dotenv_keys().get(variable)
    secrets.remember(key)
    return key


def dotenv_keys() -> dict[str, str]:
    """The `*_API_KEY` lines of `.env`. The rest is ignored: someone else may have written it."""
    path = Path(".env")
    if not path.is_file():
        return {}
    from dotenv.parser import parse_stream

    # The parser alone: it logs nothing, and never expands ${OTHER_KEY} into a value.
    return {
        line.key: line.value.strip()
        for line in parse_stream(io.StringIO(read_text(path), newline=None))
        if line.key and line.key.endswith("_API_KEY") and line.value and line.value.strip()
    }
