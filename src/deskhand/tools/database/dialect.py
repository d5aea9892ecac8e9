"""What the guard and the prompt must know of one engine's SQL."""

from collections.abc import Callable
from dataclasses import dataclass

from deskhand.core.escaping import printable


@dataclass(frozen=True, slots=True)
class Dialect:
    """Names in these sets are in lower case.

    Attributes:
        title: The engine's name, for people and models.
        parser: sqlglot's name for the dialect.
        default_schema: The one schema that a query may name.
        fold: Maps the spellings of a name that the engine takes as equal to one key.
        keywords: Words that need quotes to be names.
        functions: Functions that are known to be safe.
        table_functions: Safe functions that stand where a table does.
        ctes_see_later_ones: Whether a CTE may use one that is defined after it.
        function_advice: What to use in place of other engines' functions.
    """

    title: str
    parser: str
    default_schema: str
    fold: Callable[[str], str]
    keywords: frozenset[str]
    functions: frozenset[str]
    table_functions: frozenset[str]
    ctes_see_later_ones: bool
    function_advice: str

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def spell(self, name: str) -> str:
        """Write a name for the model: on one line, and quoted only if it has to be."""
        is_plain = name.isidentifier() and name.lower() not in self.keywords
        return printable(name if is_plain else self.quote(name))
