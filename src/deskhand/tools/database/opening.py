"""Opens the sources, gives each a name of its own, and says what they are."""

import dataclasses
from collections.abc import Sequence
from contextlib import ExitStack

from deskhand.core.errors import SetupError
from deskhand.tools.database.engines import Location, open_engines
from deskhand.tools.database.engines.files.options import FileOptions
from deskhand.tools.database.source import Source


@dataclasses.dataclass(frozen=True, slots=True)
class SourceInfo:
    """What an application may tell its user about a source.

    Attributes:
        read_only_account: On a server, the statements that make an account for these tables.
    """

    name: str
    engine: str
    tables: tuple[str, ...]
    read_only_account: str = dataclasses.field(default="", repr=False)


def describe(source: Source) -> SourceInfo:
    tables = source.tables()
    return SourceInfo(
        source.name,
        source.dialect.title,
        tuple(table.full_name for table in tables),
        source.engine.read_only_account(tables),
    )


def open_sources(
    locations: Sequence[Location], tables: Sequence[str] | None, options: FileOptions
) -> list[Source]:
    opened: dict[str, Source] = {}
    with ExitStack() as on_failure:
        for engine in open_engines(locations, tables, options):
            on_failure.callback(engine.close)
            name, copies = engine.name, 1
            while name.lower() in opened:
                copies += 1
                name = f"{engine.name}_{copies}"
            opened[name.lower()] = Source(name, engine)
        _require_tables(list(opened.values()), tables or [])
        on_failure.pop_all()
    return list(opened.values())


def _require_tables(sources: Sequence[Source], names: Sequence[str]) -> None:
    for source in sources if names else ():
        keys = source.table_keys()
        names = [name for name in names if source.dialect.fold(name) not in keys]
    if names:
        raise SetupError(
            f"`tables` names {', '.join(map(repr, names))}, but there is no such table or "
            "working view. Check the spelling. Only a table outside the default schema is "
            "written schema.name."
        )
