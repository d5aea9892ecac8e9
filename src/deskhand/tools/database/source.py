"""An engine under its name, with what is remembered of its schema."""

import functools
import re
import threading
from contextlib import suppress

from deskhand.core.errors import SetupError, ToolError
from deskhand.tools.database import samples
from deskhand.tools.database.catalog import Table
from deskhand.tools.database.engines.base import Engine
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
        self._sampling = threading.Lock()
        self._sampled: tuple[Table, ...] = ()
        self._remarks: samples.Remarks = {}

    def tables(self) -> tuple[Table, ...]:
        """The allowed tables now, or as last seen if the source can't be read: a query says why."""
        with suppress(ToolError, TimeoutError):
            self._tables = self.engine.tables(Stop(_REFRESH_SECONDS))
        return self._tables

    def table_keys(self) -> set[str]:
        return {self.dialect.fold(table.full_name) for table in self.tables()}

    def is_named_in(self, question: str) -> bool:
        """Whether the question has a table's name, singular or plural, as last seen."""
        words = _singular_words(question)
        names = (_singular_words(table.name) for table in self._tables)
        return any(len(name.strip().encode()) > 2 and name in words for name in names)

    def remarks(self, tables: tuple[Table, ...]) -> samples.Remarks:
        """Sample once for each schema, so that the prompt stays the same as rows come and go."""
        with self._sampling:
            if tables != self._sampled:
                self._sampled, self._remarks = tables, samples.collect(self.engine, tables)
            return self._remarks


@functools.lru_cache(maxsize=4096)
def _singular_words(text: str) -> str:
    """Words with spaces around them. Each hanzi counts as one, so Chinese matches anywhere."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_a-zA-Z]", text[:2000])
    return f" {' '.join(re.sub(r'(ies|y|e?s|e)$', '', word.lower()) for word in words)} "
