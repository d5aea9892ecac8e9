"""A table as one line of CREATE TABLE, the form that models know best."""

import re
from collections.abc import Iterable

from deskhand.tools.database.catalog import ForeignKey, Table
from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.samples import Remarks

# SQLite takes any text as a type.
_PLAIN_TYPE = re.compile(r"[\w ]{1,40}(\([\d, ]{1,12}\))?")


def create_statement(table: Table, dialect: Dialect, remarks: Remarks) -> str:
    def listed(names: Iterable[str]) -> str:
        return f"({', '.join(map(dialect.spell, names))})"

    def reference(key: ForeignKey) -> str:
        return f"REFERENCES {dialect.spell(key.table)}{listed(key.targets) if key.targets else ''}"

    parts = []
    for column in table.columns:
        words = [dialect.spell(column.name)]
        if _PLAIN_TYPE.fullmatch(column.type):
            words.append(column.type)
        if table.primary_key == (column.name,):
            words.append("PRIMARY KEY")
        words += [reference(key) for key in table.foreign_keys if key.columns == (column.name,)]
        if remark := remarks.get((table.name, column.name)):
            words.append(f"/* {remark} */")
        parts.append(" ".join(words))
    if len(table.primary_key) > 1:
        parts.append(f"PRIMARY KEY{listed(table.primary_key)}")
    parts += [
        f"FOREIGN KEY{listed(key.columns)} {reference(key)}"
        for key in table.foreign_keys
        if len(key.columns) > 1
    ]
    return f"CREATE {table.kind} {dialect.spell(table.name)}({', '.join(parts)});"
