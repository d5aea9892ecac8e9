"""A source's tables, in a form that no engine owns.

`schema` is empty for the default one. A `caveat` is something that the user must hear whenever
the table or the column is read, such as rows of a file that were set aside.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: str
    may_hold_text: bool
    comment: str = ""
    caveat: str = ""

    @property
    def is_enum(self) -> bool:
        return self.type.lower().partition("(")[0] == "enum"


@dataclass(frozen=True, slots=True)
class ForeignKey:
    """`targets` is empty where the key means the other table's primary key."""

    columns: tuple[str, ...]
    table: str
    targets: tuple[str, ...]
    schema: str = ""


@dataclass(frozen=True, slots=True)
class Table:
    """`kind` is TABLE, VIEW, MATERIALIZED VIEW, FOREIGN TABLE or VIRTUAL TABLE."""

    name: str
    kind: str
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    schema: str = ""
    comment: str = ""
    caveat: str = ""

    @property
    def full_name(self) -> str:
        """As `tables` names it."""
        return f"{self.schema}.{self.name}" if self.schema else self.name
