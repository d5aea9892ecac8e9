"""A table's cells as Python values, and as text with every digit kept."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from deskhand.core.cells import spelt

_BATCH_CELLS = 100_000


def rows_of(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(max(_BATCH_CELLS // max(table.num_columns, 1), 1)):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def exact(cell: Any) -> str:
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, float):
        return repr(cell)
    return cell.hex() if isinstance(cell, bytes) else spelt(cell)
