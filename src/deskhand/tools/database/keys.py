"""Which table's rows a column identifies: by declared keys, and by names where there are none."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from deskhand.core.ranking import stem, words
from deskhand.tools.database.catalog import Column, Table

_ENDING = re.compile(r"[_ ]*(?:id|key|code|no|编号|编码|代码|号)$", re.IGNORECASE)


@dataclass(frozen=True, slots=True, eq=False)  # tables are slow to hash
class Link:
    """A column that holds the key of another table's rows."""

    table: Table
    column: str
    parent: Table
    key: str


def links(tables: Sequence[Table]) -> Iterator[Link]:
    named = {(table.schema.lower(), table.name.lower()): table for table in tables}
    owners = _owners(tables)
    for table in tables:
        for key in table.foreign_keys:
            parent = named.get((key.schema.lower(), key.table.lower()))
            targets = key.targets or (parent.primary_key if parent else ())
            if parent and len(key.columns) == len(targets) == 1:
                yield Link(table, key.columns[0], parent, targets[0])
        declared = {name for key in table.foreign_keys for name in key.columns}
        for column in (each for each in table.columns if each.name not in declared):
            # start_station_id holds a station's key.
            parts = subject(column.name)
            tails = (stem("".join(parts[start:])) for start in range(len(parts)))
            found = next((owners[tail] for tail in tails if tail in owners), [])
            target = _key_for(column, found[0]) if len(found) == 1 else ""
            if target and (found[0] is not table or column.name != target):
                yield Link(table, column.name, found[0], target)


def _key_for(column: Column, parent: Table) -> str:
    """country_code holds a country's code rather than its id, and postcode is no post's key."""
    key, ending = own_key(parent), _ending(column.name)
    namesakes = [c for c in parent.columns if c.name.lower() == column.name.lower()]
    namesakes += [c for c in parent.columns if c.name.lower() == ending != _ending(key)]
    if namesakes:
        return namesakes[0].name
    is_a_word = not ending.isascii() or words(column.name)[-1] == ending
    is_alike = any(
        c.name == key and (c.may_hold_text == column.may_hold_text or not (c.type and column.type))
        for c in parent.columns
    )
    return key if is_alike and (is_a_word or ending in ("id", _ending(key))) else ""


def _ending(column: str) -> str:
    return column[len(without_ending(column)) :].strip("_ ").lower()


def own_key(table: Table) -> str:
    """The column that identifies the table's rows, or nothing."""
    if table.primary_key:
        return table.primary_key[0] if len(table.primary_key) == 1 else ""
    for column in table.columns:
        about = stem("".join(subject(column.name)))
        # The last is for author.aid.
        if column.name.lower() == "id" or about in (*_names(table), table.name[0].lower()):
            return column.name
    return ""


def _owners(tables: Sequence[Table]) -> dict[str, list[Table]]:
    """The tables that each word may stand for, in a key's name."""
    by_name, by_key = defaultdict(list), defaultdict(list)
    for table in tables:
        if key := own_key(table):
            for name in _names(table):
                by_name[name].append(table)
            if about := stem("".join(subject(key))):
                by_key[about].append(table)
    merged = {**by_key, **by_name}
    return {word: _plainest(found) for word, found in merged.items()}


def _plainest(tables: list[Table]) -> list[Table]:
    """`domain` owns did, rather than `domain_author`."""
    fewest = min(len(words(table.name)) for table in tables)
    return [table for table in tables if len(words(table.name)) == fewest]


def _names(table: Table) -> set[str]:
    parts = words(table.name.removesuffix("表"))
    has_prefix = len(parts) > 1 and parts[0] in ("t", "tb", "tbl", "dim", "fact")
    return {stem("".join(parts[has_prefix:]))} - {""}


def subject(column: str) -> list[str]:
    """The words before a key's ending. There are none if the column isn't named like a key."""
    bare = without_ending(column)
    return words(bare) if bare != column else []


def without_ending(column: str) -> str:
    return _ENDING.sub("", column)
