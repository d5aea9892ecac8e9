"""An engine under its name, with what is remembered of its schema."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from deskhand.core.errors import SetupError, ToolError
from deskhand.core.escaping import printable
from deskhand.core.ranking import MAX_QUERY_CHARS, stem, words
from deskhand.tools.database import guard
from deskhand.tools.database.catalog import Table
from deskhand.tools.database.engines.base import Engine
from deskhand.tools.database.errors import Unreadable
from deskhand.tools.database.samples import Sampler
from deskhand.tools.database.stop import Stop

_OPENING_SECONDS = 10
_REFRESH_SECONDS = 2


class Source:
    def __init__(self, name: str, engine: Engine) -> None:
        self.name = name
        self.engine = engine
        self.dialect = engine.dialect
        try:
            self._tables = engine.tables(Stop(_OPENING_SECONDS))
        except ToolError as error:
            raise SetupError(str(error)) from error
        except TimeoutError as error:
            raise SetupError(f"Reading the schema of {name} took too long. Try again.") from error
        self.sampler = Sampler(engine)

    def tables(self) -> tuple[Table, ...]:
        """The allowed tables now, or as last seen if the source can't be read: a query says why."""
        with suppress(ToolError, TimeoutError):
            self._tables = self.engine.tables(Stop(_REFRESH_SECONDS))
        return self._tables

    def check(self, sql: str, parameters: Sequence[Any], stop: Stop) -> set[str]:
        """Put a query to the guard, and return the keys of the tables that it reads."""
        try:
            return guard.check(sql, self.dialect, self.engine.allowed)
        except Unreadable:
            self.engine.compile(sql, parameters, stop)  # its own error says more
            raise

    def heading(self, *, is_one_of_several: bool) -> str:
        """The line before its tables in a prompt."""
        label = f' (source "{printable(self.name)}")' if is_one_of_several else ""
        return f"{self.dialect.title} database{label}:"

    def table_keys(self) -> set[str]:
        return {self.dialect.fold(table.full_name) for table in self.tables()}

    def last_seen(self) -> tuple[Table, ...]:
        """The allowed tables, without asking the source."""
        return self._tables


def is_named_in(table: Table, question: str) -> bool:
    """Whether the question has the table's name, singular or plural."""
    return is_said_in(table.name.removesuffix("表"), question)


def is_said_in(name: str, question: str) -> bool:
    stems = _stems(name)
    return len(stems.strip().encode()) > 2 and stems in _stems(question)


@functools.lru_cache(maxsize=4096)
def _stems(text: str) -> str:
    """With spaces around each. Each hanzi counts as one, so Chinese matches anywhere."""
    return f" {' '.join(map(stem, words(text[:MAX_QUERY_CHARS])))} "
