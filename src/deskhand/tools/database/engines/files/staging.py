"""Streams a sheet's cells into DuckDB as text, with bounded memory."""

import itertools
import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from deskhand.tools.database.engines.files import layout, words
from deskhand.tools.database.engines.files.layout import Layout, Row
from deskhand.tools.database.engines.files.readers import Cell, Sheet
from deskhand.tools.database.engines.files.readers.sheet import check_width
from deskhand.tools.database.engines.files.shapes import STORED, literal

#: Has the row's number in `n`, and its cells in `c0`, `c1` and so on.
STAGED = "scratch.cells"
_BATCH_CHARS = 4_000_000
_SAMPLE_ROWS = 1000
_TAIL_ROWS = 20


@dataclass(slots=True)
class Staged:
    """`sample` is the first rows of data, and `tail` the last."""

    layout: Layout
    width: int = 0
    count: int = 0
    sample: list[Row] = field(default_factory=list)
    tail: deque[Row] = field(default_factory=lambda: deque(maxlen=_TAIL_ROWS))


def stage(db: DuckDBPyConnection, path: Path, sheet: Sheet, folder: Path) -> Staged | None:
    """None for an empty sheet."""
    rows = _trimmed(sheet)
    head = list(itertools.islice(rows, layout.HEAD_ROWS))
    if not head:
        return None
    check_width(path, max(len(cells) for _, cells in head))
    staged = Staged(layout.find(head) if sheet.names is None else Layout(names=sheet.names))
    db.execute(f"CREATE OR REPLACE TABLE {STAGED} (n BIGINT)")
    _widen(db, staged, len(staged.layout.names))
    body = _without_headers(itertools.chain(head[staged.layout.start :], rows), staged.layout)
    for batch in _batches(body):
        width = max(len(cells) for _, cells in batch)
        check_width(path, width)
        _widen(db, staged, width)
        _insert(db, batch, staged.width, folder / "batch.json", keep_empty=sheet.names is not None)
        staged.count += len(batch)
        wanted = batch[: _SAMPLE_ROWS - len(staged.sample)]
        staged.sample += [(n, [(cell or "")[:100] for cell in cells]) for n, cells in wanted]
        staged.tail += [(n, [cell or "" for cell in cells]) for n, cells in batch[-_TAIL_ROWS:]]
    return staged


def _trimmed(sheet: Sheet) -> Iterator[Row]:
    """In records, a null stays None, and one with nothing in it still counts."""
    trim: Any = str.strip if sheet.delimiter else _text
    for number, row in enumerate(sheet.rows, 1):
        cells = list(map(trim, row))
        if sheet.names is not None:
            yield number, cells
        elif any(cells):
            yield number, cells if sheet.delimiter else [cell or "" for cell in cells]


def _text(cell: Cell) -> str | None:
    if isinstance(cell, Decimal):
        return STORED + (f"{cell:f}" if abs(cell.adjusted()) < 30 else str(cell))
    return cell and cell.strip()


def _without_headers(rows: Iterator[Row], found: Layout) -> Iterator[Row]:
    """Files that were joined, or printed in pages, repeat their header."""
    header, repeats = found.header if len(found.header) > 1 else None, []
    for row in rows:
        if row[1] == header:
            repeats.append(row[0])
        else:
            yield row
    if repeats:
        found.caveats.append(f"Set aside {words.rows(repeats)}, where the header is repeated.")


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len("".join(filter(None, row[1]))) + 4 * len(row[1]) + 10
        if size > _BATCH_CHARS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _widen(db: DuckDBPyConnection, staged: Staged, width: int) -> None:
    if width > staged.width and not staged.count:
        columns = "".join(f", c{place} VARCHAR" for place in range(width))
        db.execute(f"CREATE OR REPLACE TABLE {STAGED} (n BIGINT{columns})")
    else:
        for place in range(staged.width, width):
            db.execute(f"ALTER TABLE {STAGED} ADD COLUMN c{place} VARCHAR")
    staged.width = max(width, staged.width)


def _insert(
    db: DuckDBPyConnection, batch: list[Row], width: int, file: Path, keep_empty: bool
) -> None:
    """By way of a JSON file, which needs no data frame library and takes uneven rows."""
    text = json.dumps(
        [{"n": n, "r": cells} for n, cells in batch], ensure_ascii=False, check_circular=False
    )
    file.write_text(text, encoding="utf-8", errors="replace")
    cell = "r[{}]"
    if "\\u0000" in text:
        cell = f"replace({cell}, chr(0), '')"
    if '"=\\"' in text:  # ="007" makes Excel keep the zeros
        cell = rf"""regexp_replace({cell}, '^="(.*)"$', '\1')"""
    if not text.isascii():
        cell = f"nfc_normalize({cell})"
    if not keep_empty:
        cell = f"nullif({cell}, '')"
    cells = "".join(f", {cell.format(place + 1)}" for place in range(width))
    db.execute(
        f"INSERT INTO {STAGED} SELECT n{cells} FROM read_json({literal(str(file))}, "
        f"format = 'array', columns = {{n: 'BIGINT', r: 'VARCHAR[]'}}, "
        f"maximum_object_size = {max(file.stat().st_size, 1 << 20)})"
    )
