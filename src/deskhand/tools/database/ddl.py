"""A table as one line of CREATE TABLE, the form that models know best."""

import re
from collections.abc import Collection, Iterable

from deskhand.core import secrets
from deskhand.core.escaping import printable
from deskhand.tools.database.catalog import Column, ForeignKey, Table
from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.quoting import inert, is_inert
from deskhand.tools.database.samples import Remarks

_COMMENT_CHARS, _CAVEAT_CHARS, _TYPE_CHARS = 200, 400, 200
# SQLite takes any text as a type, and an enum's labels can be anything.
_PLAIN_TYPE = re.compile(r"""[\w ."]{1,60}(\(.*\)[\w ]{0,30})?(\[\d*\])*""")
_LONG_TYPE = re.compile(r"\w{1,20}(?=\()")


def create_statement(
    table: Table, dialect: Dialect, remarks: Remarks | None, only: Collection[Column] | None = None
) -> str:
    """With no `remarks`, enums' labels and caveats are left out as well: they show values."""

    def listed(names: Iterable[str]) -> str:
        return f"({', '.join(map(dialect.spell, names))})"

    def reference(key: ForeignKey) -> str:
        targets = listed(key.targets) if key.targets else ""
        return f"REFERENCES {dialect.spell(key.table, key.schema)}{targets}"

    def comment(about: Table | Column, remark: str = "") -> str:
        caveat = "" if remarks is None else _tamed(about.caveat, _CAVEAT_CHARS)
        said = "; ".join(filter(None, [_tamed(about.comment, _COMMENT_CHARS), caveat, remark]))
        return f" /* {said} */" if said else ""

    parts = []
    for column in table.columns:
        if only is not None and column not in only:
            continue
        is_bare = remarks is None and column.is_enum
        words = [dialect.spell(column.name), "ENUM" if is_bare else _type(column.type)]
        if table.primary_key == (column.name,):
            words.append("PRIMARY KEY")
        words += [reference(key) for key in table.foreign_keys if key.columns == (column.name,)]
        remark = (remarks or {}).get((table.full_name, column.name), "")
        parts.append(" ".join(filter(None, words)) + comment(column, remark))
    if left_out := len(table.columns) - len(parts):
        parts.append(f"/* {left_out} more columns: search database_schema for them */")
    if len(table.primary_key) > 1:
        parts.append(f"PRIMARY KEY{listed(table.primary_key)}")
    parts += [
        f"FOREIGN KEY{listed(key.columns)} {reference(key)}"
        for key in table.foreign_keys
        if len(key.columns) > 1
    ]
    name = dialect.spell(table.name, table.schema)
    return f"CREATE {table.kind} {name}({', '.join(parts)}){comment(table)};"


def _type(declared: str) -> str:
    if len(declared) <= _TYPE_CHARS and is_inert(declared) and _PLAIN_TYPE.fullmatch(declared):
        return declared
    return start[0] if (start := _LONG_TYPE.match(declared)) else ""


def _tamed(text: str, limit: int) -> str:
    """Whoever could write to the database wrote this, so it stays inside its comment."""
    return inert(printable(secrets.one_line(text, limit))) if text else ""
