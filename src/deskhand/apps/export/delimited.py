"""CSV that a spreadsheet opens in the right encoding, and in which it runs nothing."""

import codecs
import itertools
import re
from decimal import Decimal
from typing import BinaryIO

import pyarrow as pa

from deskhand.apps.export.values import exact, rows_of

_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[-=+@＝＋－＠]")
# A column of mixed types holds its numbers as text.
_NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_SPOILT_BY_EXCEL = re.compile(r"0\d+|-?\d{16,}", re.ASCII)


def write_csv(table: pa.Table, file: BinaryIO) -> list[str]:
    """Text is always quoted, so an empty text differs from a missing value."""
    defused, has_fragile_digits = 0, False
    file.write(codecs.BOM_UTF8)  # without it, Excel reads the system's code page
    for row in itertools.chain([table.column_names], rows_of(table)):
        fields = []
        for cell in row:
            text = "" if cell is None else exact(cell)
            has_fragile_digits = has_fragile_digits or bool(_SPOILT_BY_EXCEL.fullmatch(text))
            if cell is not None and not isinstance(cell, int | float | Decimal):
                if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
                    text, defused = f"'{text}", defused + 1
                text = '"' + text.replace('"', '""') + '"'
            fields.append(text)
        # Readers skip a blank line, which would lose the row.
        file.write((",".join(fields) or '""').encode() + b"\r\n")
    notes = []
    if defused:
        notes.append(
            f"A ' was put before text that a spreadsheet would run as a formula (cells: "
            f"{defused:,}). .xlsx and .parquet keep such text as it is."
        )
    if has_fragile_digits:
        notes.append(
            "The file has every digit, but Excel drops leading zeros and digits past the 15th "
            "when it opens CSV. For Excel, export .xlsx."
        )
    return notes
