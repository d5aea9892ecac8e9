"""JSON for models and programs to read: numbers stay exact numbers, and Chinese stays Chinese."""

import dataclasses
import re
from typing import Any

import pydantic_core
import simplejson

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def dumps(value: object) -> str:
    """Write any value as valid JSON. Bytes become hex, and NaN and infinity become null."""
    text = simplejson.dumps(
        value, default=_simpler, ensure_ascii=False, ignore_nan=True, encoding=None
    )
    return encodable(text)


def encodable(text: str) -> str:
    """Replace the lone surrogates that UTF-8 can't carry."""
    return text if text.isascii() else _LONE_SURROGATE.sub("\ufffd", text)


def public_fields(record: Any) -> dict[str, Any]:
    return {f.name: getattr(record, f.name) for f in dataclasses.fields(record) if f.repr}


def _simpler(value: object) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return public_fields(value)
    return pydantic_core.to_jsonable_python(value, bytes_mode="hex", fallback=_unknown)


def _unknown(value: object) -> object:
    # numpy's arrays and scalars know their plain form.
    to_list = getattr(value, "tolist", None)
    return to_list() if callable(to_list) else str(value)
