"""Rows that each name their own cells: JSON Lines, and a program's dicts.

Data files have a reader of JSON too, but it stops at the first bad line and takes objects apart.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from simplejson import RawJSON

from deskhand.apps.batch.files.columns import ID, Row, listed, places_of
from deskhand.apps.batch.files.template import QUESTION, Template
from deskhand.core import jsontext
from deskhand.core.errors import SetupError
from deskhand.tools.database.engines.files.readers.sheet import lines

EXAMPLE = '{"id": "a", "question": "What is 15% of 80?"}'

_DOCUMENT = re.compile(r"[\[{]$|\[\s*\{")


def rows_of_lines(path: Path, template: Template) -> Iterator[Row]:
    is_first = True
    for number, line in enumerate(lines(path), 1):
        text = line.lstrip("\ufeff").strip()
        if not text or text.startswith(("#", "//", "```")):
            continue
        if is_first and _DOCUMENT.match(text):
            raise SetupError(
                f"{path} is one JSON document. Save it with one object a line, as in: {EXAMPLE}"
            )
        is_first = False
        yield f"line {number}", _cells(text.removesuffix(","), template)


def rows_of_items(items: Iterable[object], template: Template) -> Iterator[Row]:
    for number, item in enumerate(items, 1):
        record = {QUESTION: item} if isinstance(item, str) else item
        if isinstance(record, Mapping):
            # By way of JSON, so that a date, a Decimal or a NaN reads as it would from a file.
            yield f"row {number}", _cells(jsontext.dumps(dict(record)), template)
        else:
            yield f"row {number}", ValueError("It is neither a question nor a dict of cells.")


def _cells(text: str, template: Template) -> Mapping[str, object] | ValueError:
    try:
        record = _DECODER.decode(text)
        if not isinstance(record, dict):
            raise ValueError(f"It isn't an object, such as {EXAMPLE}")
        names, values = list(record), list(record.values())
        places = places_of([ID, *template.columns], names)
    except json.JSONDecodeError as error:
        return ValueError(f"It isn't valid JSON ({error.msg}, column {error.colno}).")
    except RecursionError:
        return ValueError("It is nested too deeply.")
    except ValueError as error:
        return error
    if missing := [name for name in template.columns if name not in places]:
        return ValueError(f"It has no {listed(missing)}, only {listed(names)}. {template.advice}")
    return {name: values[place] for name, place in places.items()}


def _object(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        names = [name for name, _ in pairs]
        twice = next(a for a, b in zip(names, [*record, None], strict=False) if a != b)
        raise ValueError(f"It has {listed([twice])} twice. Rename one.")
    return record


_DECODER = json.JSONDecoder(
    parse_float=RawJSON,
    parse_int=RawJSON,
    parse_constant=lambda word: None if word == "NaN" else RawJSON(word),  # a missing value
    object_pairs_hook=_object,
    strict=False,
)
