"""A table widened with the columns of the rows that it points to, so that a query needs no join.

Only many-to-one links are followed, so a wide table has exactly the rows of the table itself.
"""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from deskhand.core.ranking import stem, words
from deskhand.tools.database import keys
from deskhand.tools.database.catalog import Column, Table
from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.keys import Link

_MAX_DEPTH, _MAX_PATHS = 4, 16

Path = tuple[Link, ...]


class Lookup(NamedTuple):
    """A column at the end of a path of links."""

    path: Path
    column: Column

    @property
    def table(self) -> Table:
        return self.path[-1].parent


class Wide:
    def __init__(self, table: Table, links: Mapping[str, Sequence[Link]]) -> None:
        """`links` is by the full name of the table that they start from."""
        self.table, self._all_links = table, links
        self.links = links.get(table.full_name, ())
        self._own = {column.name.lower() for column in table.columns}
        self._paths = _paths(table, links)
        self._roles = _roles(self._paths)
        self.reach = {table, *(path[-1].parent for path in self._paths)}

    @cached_property
    def lookups(self) -> dict[str, Lookup]:
        owners = defaultdict(list)
        for path in self._roles:
            for column in path[-1].parent.columns:
                owners[column.name].append(path)
        lookups: dict[str, Lookup] = {}
        for path in self._paths:
            for column in path[-1].parent.columns:
                name = self._name(lookup := Lookup(path, column), owners[column.name])
                if column.name != path[-1].key and name.lower() not in self._own:
                    lookups.setdefault(name, lookup)
        return lookups

    @property
    def names(self) -> list[str]:
        return [*(column.name for column in self.table.columns), *self.lookups]

    def identified_by(self, column: str) -> Table | None:
        """The table whose rows a key identifies. Tables that share a key count as the first."""
        table, name = self.table, column.lower()
        for _ in range(_MAX_DEPTH):
            onward = self._all_links.get(table.full_name, ())
            if not (link := next((k for k in onward if k.column.lower() == name), None)):
                break
            table, name = link.parent, link.key.lower()
        is_key = table is not self.table or name != column.lower()
        return table if is_key or keys.own_key(table).lower() == name else None

    def named(self, name: str) -> Lookup | None:
        return next((e for own, e in self.lookups.items() if own.lower() == name.lower()), None)

    def has(self, column: str) -> bool:
        return column.lower() in self._own

    def find(self, name: str, qualifier: str = "") -> Lookup | None:
        """By its own name, or as a model may misremember it, if only one lookup is that near."""
        if lookup := self.named(f"{qualifier}_{name}" if qualifier else name):
            return lookup  # plan_rating and plan_rate have one stem
        wanted = _plain(f"{qualifier}_{name}")
        if exact := [each for own, each in self.lookups.items() if _plain(own) == wanted]:
            return exact[0]
        if not qualifier and (own := self._own_as_lookup(wanted)):
            return own
        near = [each for each in self.lookups.values() if wanted in _other_names(each)]
        nearest = [each for each in near if len(each.path) == len(near[0].path)]
        return nearest[0] if len(nearest) == 1 else None

    def way_to(self, table: Table) -> tuple[str, str] | None:
        """The column here and the key there, if one way to the table is the shortest."""
        ways = [path for path in self._roles if path[-1].parent == table]
        if not ways or any(len(other) == len(ways[0]) for other in ways[1:]):
            return None
        *before, last = ways[0]
        here = (
            n
            for n, e in self.lookups.items()
            if (e.path, e.column.name) == ((*before,), last.column)
        )
        name = next(here, None) if before else last.column
        return (name, last.key) if name else None

    def shown(self, names: Sequence[str]) -> Table:
        """The table as the model sees it, with these lookups."""
        added = (
            dataclasses.replace(self.lookups[name].column, name=name, type="", caveat="")
            for name in names
        )
        columns = (*self.table.columns, *added)
        return dataclasses.replace(self.table, columns=columns, primary_key=(), foreign_keys=())

    def query(self, wanted: dict[str, Lookup], dialect: Dialect) -> str:
        """The table's rows, with these lookups under these names."""
        spell, own = dialect.spell, dialect.spell(self.table.name)
        aliases: dict[Path, str] = {(): own}
        joins = []
        for path in (each.path[:n] for each in wanted.values() for n in range(1, _MAX_DEPTH + 1)):
            if path not in aliases:
                link, table = path[-1], spell(path[-1].parent.name, path[-1].parent.schema)
                options = (link.parent.name, self._roles[path], f"t{len(aliases)}")
                taken = {alias.lower() for alias in aliases.values()}
                alias = aliases[path] = next(
                    a for a in map(spell, options) if a.lower() not in taken
                )
                joins.append(
                    f" LEFT JOIN {table}{'' if alias == table else f' {alias}'} ON "
                    f"{alias}.{spell(link.key)} = {aliases[path[:-1]]}.{spell(link.column)}"
                )
        added = (f"{aliases[e.path]}.{spell(e.column.name)} AS {n}" for n, e in wanted.items())
        table = spell(self.table.name, self.table.schema)
        return f"SELECT {own}.*, {', '.join(added)} FROM {table}{''.join(joins)}"

    def _own_as_lookup(self, wanted: str) -> Lookup | None:
        """The table's own column, under the name that wider tables give it."""
        for column in self.table.columns:
            if wanted in (_plain(column.name), _plain(f"{self.table.name}_{column.name}")):
                return Lookup((), column)
        return None

    def _name(self, lookup: Lookup, owners: Sequence[Path]) -> str:
        role, name = self._roles[lookup.path], lookup.column.name
        says_its_role = _plain(name).startswith(_plain(role))
        is_only_key = keys.subject(name) and all(p[:-1] == lookup.path for p in owners[1:])
        is_plain = (says_its_role or (is_only_key and owners[0] == lookup.path)) and not self.has(
            name
        )
        return name if is_plain else f"{role}_{name}"


def _paths(table: Table, links: Mapping[str, Sequence[Link]]) -> list[Path]:
    """Shortest first. A way back to a table that was passed, as to a manager, ends there."""
    paths: list[Path] = [()]
    for path in paths:
        passed = [table, *(link.parent for link in path)]
        if len(path) < _MAX_DEPTH and passed[-1] not in passed[:-1] and len(paths) <= _MAX_PATHS:
            onward = links.get(passed[-1].full_name, ())
            paths += [(*path, link) for link in onward if not path or link.parent not in passed]
    return paths[1 : _MAX_PATHS + 1]


def _roles(paths: Sequence[Path]) -> dict[Path, str]:
    """What each path leads to, in as few words as tell it from the others."""
    roles: dict[Path, str] = {}
    for length in range(1, _MAX_DEPTH + 1):
        names = {path: "_".join(map(_role, path[-length:])) for path in paths}
        counts = Counter(names.values())
        for path, name in names.items():
            if counts[name] == 1 or len(path) <= length:
                roles.setdefault(path, name)
    return roles


def _role(link: Link) -> str:
    """start_station for start_station_id, and author for aid."""
    role = keys.without_ending(link.column)
    return role if len(role.encode()) > 2 else link.parent.name


def _other_names(lookup: Lookup) -> Iterator[str]:
    roles, column = [_role(link) for link in lookup.path], lookup.column.name
    for start in range(len(roles) + 1):
        yield _plain("_".join([*roles[start:], column]))
    yield _plain(f"{lookup.table.name}_{column}")
    yield _plain(f"{lookup.path[-1].table.name}_{roles[-1]}_{column}")
    if column.lower() in ("name", "title", "名称"):
        yield from (_plain(roles[-1]), _plain(lookup.table.name))


@lru_cache(maxsize=16_384)
def _plain(name: str) -> str:
    return "".join(map(stem, words(name)))
