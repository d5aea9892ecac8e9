"""Loads data files into a private DuckDB database, and opens that read-only."""

import itertools
import os
import re
import shutil
import tempfile
import unicodedata
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb

from deskhand.core.errors import SetupError
from deskhand.core.events import Progress
from deskhand.tools.database.catalog import Table
from deskhand.tools.database.engines.base import Engine
from deskhand.tools.database.engines.duckdb.engine import DuckDB
from deskhand.tools.database.engines.files import layout, loading, staging
from deskhand.tools.database.engines.files.options import FileOptions
from deskhand.tools.database.engines.files.readers import Sheet, read_sheets, reader_for
from deskhand.tools.database.engines.files.shapes import literal
from deskhand.tools.database.stop import Stop

#: Past this, DuckDB works on disk.
MEMORY_LIMIT = "1GB"
#: Each thread needs its share of that memory.
_MAX_THREADS = 4
#: Smaller files load too quickly to need a progress bar.
_QUIET_BYTES = 1 << 20
#: The share of a file's progress bar that reading takes. Typing takes the rest.
_READING = 0.7
_UNNAMED_SHEET = re.compile(
    r"(?:sheet|工作表|tabelle|feuil|hoja|blad|foglio|planilha) ?(\d*)", re.I
)


class Files(DuckDB):
    """The files as they were when they were opened. The copy lasts as long as this object."""

    def __init__(
        self, paths: Sequence[Path], tables: Sequence[str] | None, options: FileOptions
    ) -> None:
        folder = Path(tempfile.mkdtemp(prefix="deskhand-files-"))
        opened: list[duckdb.DuckDBPyConnection] = []
        discard = weakref.finalize(self, _discard, opened, folder)
        name = _stem(paths[0]) if len(paths) == 1 else "files"
        super().__init__(name, tables, lambda: closing(opened[0].cursor()))
        try:
            self._described = {t.name: t for t in _load(paths, self.allows, options, folder)}
            opened.append(_connect(folder, read_only=True))
        except BaseException:
            discard()
            raise

    def tables(self, stop: Stop) -> tuple[Table, ...]:
        found = super().tables(stop)
        return tuple(_describe(table, self._described[table.name]) for table in found)

    def tables_as_loaded(self, stop: Stop) -> list[Table]:
        """File by file, and sheet by sheet."""
        found = {table.name: table for table in self.tables(stop)}
        return [found[name] for name in self._described]


def open_files(paths: Sequence[str], tables: Sequence[str] | None, options: FileOptions) -> Engine:
    distinct = {path.resolve(): path for path in (Path(each).expanduser() for each in paths)}
    return Files(list(distinct.values()), tables, options)


def _describe(table: Table, said: Table) -> Table:
    return replace(said, columns=said.columns or table.columns)


def _connect(folder: Path, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    config: Any = {"memory_limit": MEMORY_LIMIT, "threads": threads}
    db = duckdb.connect(folder / "deskhand_files.duckdb", read_only=read_only, config=config)
    db.execute("SET enable_progress_bar = false")
    return db


def _discard(opened: list[duckdb.DuckDBPyConnection], folder: Path) -> None:
    for db in opened:
        db.close()
    shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True, slots=True)
class _Part:
    """What becomes one table. Parquet has no sheet."""

    path: Path
    sheet: Sheet | None
    meter: "_Meter"


class _Meter:
    def __init__(self, path: Path, report: Callable[[Progress], None] | None) -> None:
        self._message, self._size = f"Loading {path.name}", path.stat().st_size
        self._report = report if self._size > _QUIET_BYTES else None
        self._done = -1

    def show(self, share: float) -> None:
        if self._report and (done := int(share * self._size)) > self._done:
            self._done = done
            self._report(Progress(self._message, done, self._size, "bytes"))

    def reading(self, share: float) -> None:
        self.show(share * _READING)

    def typing(self, share: float) -> None:
        self.show(_READING + share * (1 - _READING))


def _load(
    paths: Sequence[Path], allows: Callable[[str], bool], options: FileOptions, folder: Path
) -> Iterator[Table]:
    parts = [part for path in paths for part in _parts(path, options)]
    scratch = folder / "scratch"
    scratch.mkdir()
    with closing(_connect(folder)) as db:
        db.execute(f"ATTACH {literal(str(scratch / 'cells.duckdb'))} AS scratch")
        named = zip(_table_names(parts), parts, strict=True)
        for path, group in itertools.groupby(named, key=lambda pair: pair[1].path):
            own = list(group)
            made = [_table(db, n, part, options, scratch) for n, part in own if allows(n)]
            if len(made) == len(own) and not any(made):
                raise _empty(path)
            yield from filter(None, made)
            own[0][1].meter.show(1)
        db.execute(f"DROP TABLE IF EXISTS {staging.STAGED}")
    shutil.rmtree(scratch)


def _parts(path: Path, options: FileOptions) -> list[_Part]:
    reader, meter = reader_for(path), _Meter(path, options.progress)
    if reader == "parquet":
        return [_Part(path, None, meter)]
    if not (sheets := read_sheets(path, meter.reading)):
        raise _empty(path)
    return [_Part(path, sheet, meter) for sheet in sheets]


def _empty(path: Path) -> SetupError:
    return SetupError(f"{path} is empty: it has no header and no rows.")


def _table(
    db: duckdb.DuckDBPyConnection, name: str, part: _Part, options: FileOptions, scratch: Path
) -> Table | None:
    part.meter.show(0)
    try:
        if part.sheet is None:
            return loading.load_parquet(db, name, part.path)
        staged = staging.stage(db, part.path, part.sheet, scratch)
        if staged is None or not staged.width:
            return None
        return loading.load_sheet(db, name, part.sheet, staged, options, part.meter.typing)
    except duckdb.OutOfMemoryException as error:
        raise SetupError(
            f"Loading {part.path} needs over {MEMORY_LIMIT} of memory, or more room in the "
            "temporary folder. Save it with fewer columns."
        ) from error
    except (duckdb.OperationalError, OSError) as error:
        raise SetupError(f"Can't copy {part.path} to the temporary folder: {error}") from error


def _table_names(parts: list[_Part]) -> list[str]:
    """A sheet's name or its file's. Names that clash get the file's or the folder's in front."""
    choices = [_choices(part) for part in parts]
    uses = [Counter(pair[i].lower() for pair in choices) for i in (0, 1)]
    names = [
        long if uses[0][short.lower()] > uses[1][long.lower()] else short for short, long in choices
    ]
    return layout.column_names(names, list(range(len(names))))


def _choices(part: _Part) -> tuple[str, str]:
    stem, sheet = _stem(part.path), _plain(part.sheet.name if part.sheet else "")
    unnamed = _UNNAMED_SHEET.fullmatch(sheet)
    if not sheet or (unnamed and unnamed[1] in ("", "1")):
        return stem, f"{_plain(part.path.absolute().parent.name)}_{stem}"
    return (f"{stem}_{sheet}" if unnamed else sheet), f"{stem}_{sheet}"


def _stem(path: Path) -> str:
    return _plain(path.stem) or "data"


def _plain(name: str) -> str:
    """A dot would read as a schema."""
    text = name.encode(errors="surrogateescape").decode(errors="replace")
    return " ".join(unicodedata.normalize("NFC", text).replace(".", "_").replace("\0", "").split())
