"""Puts text from a database where a model reads it, so that it stays text."""

import re

from deskhand.tools.database.dialect import Dialect

# These would end a comment or a fence, or pass for a chat template's marker.
_BREAKS_OUT = re.compile(r"\*(?=/)|/(?=\*)|`(?=``)|<(?=[|｜/A-Za-z])")


def is_inert(text: str) -> bool:
    return text.isprintable() and not _BREAKS_OUT.search(text)


def inert(line: str) -> str:
    return _BREAKS_OUT.sub(r"\g<0> ", line)


def literal(value: str, dialect: Dialect) -> str:
    """A string as the model should write it in SQL."""
    if dialect.parser == "mysql":
        value = value.replace("\\", "\\\\")
    return "'" + value.replace("'", "''") + "'"
