"""What travels to E2B and back. Nothing that comes back is trusted."""

import base64
import datetime
import functools
import pickle
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from importlib import resources
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pydantic

from deskhand.core import arrow

MAX_FILES = 20
MAX_FILE_BYTES = 50 << 20
MAX_PARCEL_BYTES = 128 << 20

HOME = "/home/user"
TABLES = "/tmp/deskhand-tables"
PARCEL = "/tmp/deskhand-parcel"

_PNG = b"\x89PNG\r\n\x1a\n"
_KINDS: dict[str, Callable[[str], object]] = {
    "Decimal": Decimal,
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
}
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|\Z)", re.IGNORECASE)  # on Windows
_Cell = None | bool | int | float | str | tuple[Literal["Decimal", "datetime", "date", "time"], str]


class _Table(pydantic.BaseModel):
    columns: list[str]
    rows: list[list[_Cell]]


class Parcel(pydantic.BaseModel):
    """What `remote.pack` wrote."""

    files: dict[str, pydantic.Base64Bytes] = {}
    left_out: int = 0
    table: _Table | None = None

    def whole_table(self) -> pa.Table | None:
        if self.table is None or not self.table.columns:
            return None
        rows = (
            [_KINDS[cell[0]](cell[1]) if isinstance(cell, tuple) else cell for cell in row]
            for row in self.table.rows
        )
        return arrow.from_rows(self.table.columns, rows)


def loading_code() -> str:
    return _remote_call("load", TABLES)


def packing_code(*, has_value: bool) -> str:
    return _remote_call("pack", PARCEL, HOME, has_value, MAX_FILES, MAX_FILE_BYTES)


def packed(tables: Mapping[str, pa.Table]) -> bytes:
    plain = {
        name: dict(zip(table.column_names, map(_plain, table.columns), strict=True))
        for name, table in tables.items()
    }
    return pickle.dumps(plain, protocol=4)


def figures(pictures: Sequence[str]) -> list[tuple[str, bytes]]:
    """Those of the notebook's pictures that are PNG files."""
    found: list[tuple[str, bytes]] = []
    for picture in pictures:
        try:
            data = base64.b64decode(picture)
        except (ValueError, TypeError):
            continue
        if data.startswith(_PNG):
            found.append((f"figure-{len(found) + 1}.png", data))
    return found


def save(files: Sequence[tuple[str, bytes]], new_folder: Callable[[], Path]) -> list[Path]:
    """Write those that fit the limits, under harmless names."""
    folder, room = functools.cache(new_folder), MAX_FILE_BYTES
    saved: dict[str, Path] = {}
    for given, data in files:
        if len(saved) == MAX_FILES or len(data) > room:
            continue
        name = re.sub(r"[^\w.-]+", "_", given)[-60:].strip("._-") or "file"
        while name.casefold() in saved or _DEVICE.match(name):
            name = f"{len(saved) + 1}-{name}"
        saved[name.casefold()] = path = folder() / name
        room -= path.write_bytes(data)
    return list(saved.values())


def _remote_call(function: str, *arguments: object) -> str:
    """One statement, in a namespace of its own, so that it and the model's code share no names."""
    source = resources.files(__package__).joinpath("remote.py").read_text("utf-8")
    source += f"\n{function}(notebook, *{arguments!r})"
    return f"__import__('builtins').exec({source!r}, {{'notebook': globals()}})"


def _plain(column: pa.ChunkedArray) -> tuple[str | None, list[Any]]:
    kind = None
    if pa.types.is_signed_integer(column.type) and column.null_count:
        kind = "Int64"  # pandas would round them to floats
    elif pa.types.is_timestamp(column.type):  # or the pickle would need this version of pandas
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    elif pa.types.is_duration(column.type):
        column = column.cast(pa.duration("us"), safe=False)
    return kind, column.to_pylist()
