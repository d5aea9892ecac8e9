"""A source's tables, in a form that no engine owns."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: str
    may_hold_text: bool


@dataclass(frozen=True, slots=True)
class ForeignKey:
    """`targets` is empty where the key means the other table's primary key."""

    columns: tuple[str, ...]
    table: str
    targets: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Table:
    """`kind` is TABLE, VIEW or VIRTUAL TABLE."""

    name: str
    kind: str
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
