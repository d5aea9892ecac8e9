"""Checks an uploaded file, loads it as `--file` would, and says how it was read."""

import re
import unicodedata
import zipfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from deskhand.apps.cli.inert import inert
from deskhand.apps.web import shapes, views
from deskhand.apps.web.refusals import Refusal, too_large
from deskhand.apps.web.suggestions import suggest
from deskhand.core.preview import preview
from deskhand.core.textfiles import open_text
from deskhand.tools.database.afterword import caveats_of
from deskhand.tools.database.catalog import Table
from deskhand.tools.database.engines.files import READERS
from deskhand.tools.database.engines.files.engine import Files
from deskhand.tools.database.engines.files.readers import read_sheets, reader_for
from deskhand.tools.database.stop import Stop

_FIRST_ROWS = 5
_SECONDS = 30
_STEM_BYTES = 150
_NOT_IN_A_NAME = re.compile(r'[<>:"|?*]|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE)


def file_name(given: str) -> str:
    """A name that is safe in any folder, on any system. Only its last part counts."""
    path = PurePosixPath(unicodedata.normalize("NFC", given).replace("\\", "/"))
    if path.suffix.lower() not in READERS:
        message = f"That kind of file can't be read. Use one of: {', '.join(READERS)}."
        raise Refusal(415, "unsupported_file", message, "name")
    stem = "".join(c if c.isprintable() else " " for c in path.stem)
    stem = _NOT_IN_A_NAME.sub("_", stem.strip(". "))
    return (stem.encode()[:_STEM_BYTES].decode(errors="ignore") or "data") + path.suffix.lower()


def unused_name(name: str, taken: Collection[str]) -> str:
    path, copies, folded = PurePosixPath(name), 1, {each.casefold() for each in taken}
    while name.casefold() in folded:
        copies += 1
        name = f"{path.stem}_{copies}{path.suffix}"
    return name


def check_unpacked(path: Path, most_bytes: int) -> None:
    """By what the file declares, before any of it is unpacked. Its reader reports damage."""
    import pyarrow as pa
    from pyarrow import parquet

    reader, size = reader_for(path), 0
    with suppress(zipfile.BadZipFile, NotImplementedError, pa.ArrowException, OSError, ValueError):
        if reader == "workbook":
            with zipfile.ZipFile(path) as archive:
                size = sum(part.file_size for part in archive.infolist())
        elif reader == "parquet":
            about = parquet.read_metadata(path)
            size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
            # That is the encoded size, in which a run of equal values takes next to nothing.
            size = max(size, about.num_rows * about.num_columns)
    if size > most_bytes:
        raise too_large(f"{path.name} unpacks to", most_bytes, "Save only the part that you need.")


def tables_of(engine: Files) -> list[Table]:
    return engine.tables_as_loaded(Stop(_SECONDS))


def describe(
    path: Path, tables: Sequence[Table], engine: Files, *, can_chart: bool
) -> shapes.Upload:
    reader, encoding, separator = reader_for(path), None, None
    if reader in ("delimited", "records"):
        with open_text(path) as file:
            encoding = file.encoding
    if reader == "delimited":
        separator = read_sheets(path)[0].delimiter.strip("\x1f") or None  # one column has none
    return shapes.Upload(
        name=path.name,
        bytes=path.stat().st_size,
        encoding=encoding,
        separator=separator,
        tables=[_table(table, engine) for table in tables],
        suggestions=suggest(tables, can_chart=can_chart),
    )


def table_shape(table: Table) -> shapes.Table:
    columns = [shapes.Column(name=inert(c.name), type=inert(c.type)) for c in table.columns]
    return shapes.Table(name=inert(table.full_name), columns=columns)


def _table(table: Table, engine: Files) -> shapes.UploadedTable:
    name, read = engine.dialect.quote(table.name), partial(preview, max_rows=_FIRST_ROWS)
    [[count]] = engine.query(f"SELECT count(*) FROM {name}", (), Stop(_SECONDS), read).rows
    # A very wide table has no preview, so its first columns stand for it.
    names = ", ".join(engine.dialect.quote(column.name) for column in table.columns[:50])
    first = engine.query(
        f"SELECT {names} FROM {name} LIMIT {_FIRST_ROWS}", (), Stop(_SECONDS), read
    )
    return shapes.UploadedTable(
        **dict(table_shape(table)),
        row_count=count,
        first_rows=views.grid(first.columns, first.rows, is_cut=count > len(first.rows)),
        caveats=[*map(inert, caveats_of(table))],
    )
