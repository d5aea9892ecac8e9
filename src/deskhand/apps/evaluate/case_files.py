"""Finds the entries in a file of cases, each with its place."""

import functools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from deskhand.core.errors import SetupError
from deskhand.tools.database.engines.files.readers import Cell, Sheet, read_sheets
from deskhand.tools.database.engines.files.readers.sheet import lines

EXAMPLE = '{"question": "What is 15% of 80?", "expected": [12]}'

#: A place, and what parses the entry there. That may raise ValueError.
Entry = tuple[str, Callable[[], object]]

_LISTS = ("tags", "db", "expected", "sql", "calls")
_TRUTHS = dict.fromkeys(("true", "yes", "y", "1", "x", "是"), True)
_TRUTHS |= dict.fromkeys(("false", "no", "n", "0", "否"), False)


def entries(path: Path) -> Iterator[Entry]:
    if path.suffix.lower() in (".jsonl", ".ndjson") or not path.is_file():
        for number, line in enumerate(lines(path), 1):
            if (text := line.strip().lstrip("\ufeff")) and not text.startswith(("#", "//")):
                if number == 1 and text in ("[", "{"):
                    raise SetupError(f"{path} isn't one case a line. Rename it to end in .json.")
                yield f"line {number}", functools.partial(_json, text.removesuffix(","))
        return
    found = False
    for sheet in read_sheets(path):
        for entry in _rows(sheet):
            found = True
            yield entry
    if not found:
        raise SetupError(f"{path} has no cases under a column named `question`.")


def _json(text: str) -> Any:
    try:
        return json.loads(text, parse_float=Decimal, object_pairs_hook=_object, strict=False)
    except json.JSONDecodeError as error:
        raise ValueError(f"It isn't valid JSON ({error.msg}, column {error.colno}).") from error
    except (RecursionError, ArithmeticError) as error:
        raise ValueError("It is nested too deeply, or has a number too large.") from error


def _object(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for name, value in pairs:
        if name in entry:
            raise ValueError(f"It has `{name}` twice. Use one, with a list.")
        entry[name] = value
    return entry


def _rows(sheet: Sheet) -> Iterator[Entry]:
    rows = list(sheet.rows)
    names = [name.strip().lower() for name in sheet.names or ()]
    unit = "row" if sheet.names is None else "case"
    for number, row in enumerate(rows, 1):
        texts = [str(cell or "").strip().lower() for cell in row]
        if "question" not in names:  # titles come before the header
            names = texts
        elif texts != names and any(
            cell == 0 or text for cell, text in zip(row, texts, strict=True)
        ):
            yield f"{sheet.name} {unit} {number}".strip(), functools.partial(_entry, names, row)


def _entry(names: Sequence[str], row: Sequence[Cell]) -> dict[str, Any]:
    if any(str(cell or "").strip() for cell in row[len(names) :]):
        raise ValueError("It has more cells than the header. Put quotes round text with commas.")
    pairs = zip(names, row, strict=False)
    return _object([(name, _field(name, cell)) for name, cell in pairs if name])


def _field(name: str, cell: Cell) -> object:
    text = "" if cell is None else str(cell).strip()
    if not text:
        return None
    if name in _LISTS and text.startswith(("[", "{")):
        return _json(text)
    if name == "unanswerable":
        return _TRUTHS.get(text.lower(), text)
    if name == "tags":
        return [tag for tag in re.split("[,;，、]", text) if tag.strip()]
    return cell if name == "expected" and isinstance(cell, Decimal) else text
