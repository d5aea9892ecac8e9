"""Finds stored conversations, by id or by their words."""

import sqlite3
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from deskhand.core import jsontext
from deskhand.core.conversation import MALFORMED, Conversation
from deskhand.core.errors import SetupError, StoreError
from deskhand.core.secrets import one_line
from deskhand.store.rows import folded

MAX_SEARCH_WORDS = 50

_LARGEST = 2**63 - 1
_HAS_WORD = "EXISTS (SELECT 1 FROM messages WHERE conversation = id AND instr(words, ?))"


@dataclass(frozen=True, slots=True)
class Summary:
    """`title` is the start of the first question. Times are local, with their offset."""

    id: str
    started: datetime
    updated: datetime
    title: str
    questions: int
    steps: int


@dataclass(frozen=True, slots=True)
class Stored:
    """`times` says when each message was last written, and `setup` is what its writer noted."""

    conversation: Conversation
    times: list[datetime]
    setup: dict[str, Any]


def moment(seconds: float) -> datetime:
    try:
        return datetime.fromtimestamp(int(seconds)).astimezone()
    except MALFORMED as error:
        raise StoreError("The store is damaged: a conversation's time can't be read.") from error


def summaries(
    connection: sqlite3.Connection, search: str, limit: int | None, offset: int
) -> list[Summary]:
    # Substrings, not a word index: Chinese has no spaces, and an index would keep deleted words.
    words = set(folded(search).split())
    if len(words) > MAX_SEARCH_WORDS:
        raise SetupError(f"A search takes up to {MAX_SEARCH_WORDS} words. Use fewer.")
    rows = connection.execute(
        "SELECT id, started, updated, title, questions, steps FROM conversations "
        f"WHERE {' AND '.join([_HAS_WORD] * len(words)) or 1} "
        "ORDER BY revision DESC LIMIT ? OFFSET ?",
        (*words, -1 if limit is None else min(limit, _LARGEST), min(offset, _LARGEST)),
    )
    return [Summary(id, moment(start), moment(end), *rest) for id, start, end, *rest in rows]


def whole_id(connection: sqlite3.Connection, start: str | None) -> str:
    """The id that starts so, or with None that of the conversation last written to."""
    if start is None:
        query = "SELECT id FROM conversations ORDER BY revision DESC LIMIT 1"
        if last := connection.execute(query).fetchone():
            return str(last[0])
        raise SetupError("No conversation is stored yet. Start one with `deskhand ask`.")
    start = jsontext.encodable(start)
    query = "SELECT id FROM conversations WHERE id >= ? ORDER BY id LIMIT 2"
    rows = connection.execute(query, (start,))
    found = [str(id) for [id] in rows if start and str(id).startswith(start)]
    if not found:
        shown = one_line(start, 60)
        raise SetupError(f"No conversation has the id {shown!r}. `deskhand log` lists them.")
    if found[1:] and found[0] != start:
        raise SetupError(
            f"Several ids start with {start}, such as {' and '.join(found)}. Give more."
        )
    return found[0]
