"""Makes one typed table from a sheet or a Parquet file."""

import glob
from collections.abc import Callable
from pathlib import Path

import duckdb

from deskhand.tools.database.catalog import Column, Table
from deskhand.tools.database.engines.duckdb.dialect import DUCKDB
from deskhand.tools.database.engines.files import layout, totals, words
from deskhand.tools.database.engines.files.columns import Chooser
from deskhand.tools.database.engines.files.options import FileOptions
from deskhand.tools.database.engines.files.profile import Typed, profile
from deskhand.tools.database.engines.files.readers import Sheet, parquet
from deskhand.tools.database.engines.files.shapes import as_written, literal
from deskhand.tools.database.engines.files.staging import STAGED, Staged


def load_parquet(db: duckdb.DuckDBPyConnection, name: str, path: Path) -> Table:
    source = f"read_parquet({literal(glob.escape(str(path.absolute())))}, hive_partitioning = 0)"
    try:
        db.execute(f"CREATE TABLE {DUCKDB.quote(name)} AS FROM {source}")
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        raise parquet.corrupt(path) from error
    return Table(name, "TABLE", ())


def load_sheet(
    db: duckdb.DuckDBPyConnection,
    name: str,
    sheet: Sheet,
    staged: Staged,
    options: FileOptions,
    advance: Callable[[float], None],
) -> Table:
    """Create the table, and return what there is to say about it and its columns."""
    found = staged.layout
    places, caveats = _used_columns(db, staged, sheet)
    names = dict(zip(places, layout.column_names(found.names, places), strict=True))

    def choose(aside: list[int]) -> dict[int, Typed]:
        profiles = profile(db, staged, names, _without(aside), lambda share: advance(share / 2))
        chooser = Chooser(db, _without(aside), profiles, sheet.delimiter, options)
        return dict(zip(places, map(chooser.choose, profiles), strict=True))

    # Records have no foot: a program wrote them.
    suspects = totals.suspects(db, staged, places) if sheet.names is None else totals.Suspects([])
    aside = [*suspects.rows, *suspects.notes]
    typed = choose(aside)
    advance(0.5)
    amounts = {p: t for p, t in typed.items() if t.type.startswith(("BIGINT", "DECIMAL", "DOUBLE"))}
    last = staged.tail[-1 - len(suspects.notes)][0] if staged.tail else 0
    confirmed, said = totals.confirm(db, suspects, _without(aside), amounts, last)
    if len(confirmed) < len(suspects.rows):
        aside = confirmed + suspects.notes
        typed = choose(aside)
    advance(0.6)
    columns = _columns(names, typed, found.units)
    selected = ", ".join(f"{sql} AS {DUCKDB.quote(column.name)}" for column, sql in columns)
    db.execute(f"CREATE TABLE {DUCKDB.quote(name)} AS SELECT {selected} FROM {_without(aside)}")
    caveat = " ".join([*sheet.caveats, *found.caveats, *caveats, *said])
    described = tuple(column for column, _ in columns)
    comment = " ".join(filter(None, [found.title * options.samples, found.scale]))
    return Table(name, "TABLE", described, comment=comment, caveat=caveat)


def _without(aside: list[int]) -> str:
    """A filter, not a join, which would lose the order of the rows."""
    if not aside:
        return STAGED
    if len(aside) < 5:
        return f"(FROM {STAGED} WHERE {' AND '.join(f'n <> {n}' for n in aside)})"
    return f"(FROM {STAGED} WHERE n NOT IN (SELECT unnest('{aside}'::BIGINT[])) ORDER BY n)"


def _used_columns(
    db: duckdb.DuckDBPyConnection, staged: Staged, sheet: Sheet
) -> tuple[list[int], list[str]]:
    """The columns with a name or a value, and a caveat if rows run on past the header."""
    names = staged.layout.names
    places = [place for place in range(staged.width) if layout.at(names, place)]
    unnamed = [place for place in range(staged.width) if not layout.at(names, place)]
    if unnamed:
        counts = db.execute(f"SELECT {', '.join(f'count(c{p})' for p in unnamed)} FROM {STAGED}")
        places += [p for p, count in zip(unnamed, counts.fetchall()[0], strict=True) if count]
    beyond = [f"c{place}" for place in places if place >= len(names)]
    if not (beyond and names and sheet.delimiter):
        return sorted(places), []
    query = f"SELECT min(n, 3), count(*) FROM {STAGED} WHERE coalesce({', '.join(beyond)}) NOTNULL"
    where = words.rows(*db.execute(query).fetchall()[0])
    return sorted(places), [
        f"There are more cells than names in {where}, so values may be in the wrong columns. "
        "A cell that holds the separator needs quotes."
    ]


def _columns(
    names: dict[int, str], typed: dict[int, Typed], units: list[str]
) -> list[tuple[Column, str]]:
    """Cells that don't fit their column's type are kept in a column of their own, at the end."""
    odd = [place for place in names if typed[place].odd]
    wanted = [*names.values(), *(f"{names[place]}_as_written" for place in odd)]
    unique = layout.column_names(wanted, list(range(len(wanted))))
    spare = dict(zip(odd, unique[len(names) :], strict=True))
    columns = []
    for place, name in names.items():
        each, unit = typed[place], layout.at(units, place)
        caveat = each.caveat + (f" Those cells are in {spare[place]}." if place in spare else "")
        comment = each.comment or ("" if words.is_missing(unit) else f"Unit: {unit}")
        columns.append((Column(name, each.type, each.type == "VARCHAR", comment, caveat), each.sql))
    for place, name in spare.items():
        sql = f"CASE WHEN {typed[place].odd} THEN {as_written(f'c{place}')} END"
        columns.append((Column(name, "VARCHAR", True, f"What didn't fit in {names[place]}."), sql))
    return columns
