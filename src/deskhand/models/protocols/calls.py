"""Reads a call's arguments. Broken ones are reported to the model, never repaired."""

import dataclasses
import json
import math
from collections.abc import Sequence
from typing import Any

from deskhand.core.messages import ToolCall

MAX_ARGUMENT_DEPTH = 64
_QUOTED_CHARS = 300
_CUT_OFF = "This call was cut off at the output limit, so it did not run. Send it again, shorter."


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


# Not strict: models put real line breaks in strings, and their meaning is plain.
_DECODER = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite)


def json_at(text: str, start: int = 0) -> tuple[Any, int]:
    """The JSON value that starts here, and where it ends. Raises ValueError."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    level = [value]
    for _ in range(MAX_ARGUMENT_DEPTH):
        children = (
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        )
        if not (level := [child for group in children for child in group]):
            return value, end
    raise ValueError("nested too deeply")


def whole_json(text: str) -> Any:
    text = text.strip()
    value, end = json_at(text)
    if end < len(text):
        raise ValueError("there is more text after the JSON")
    return value


def quoted(text: str) -> str:
    return text if len(text) <= _QUOTED_CHARS else text[:_QUOTED_CHARS] + "…"


def read_call(
    name: str, arguments: str, call_id: str = "", extra: dict[str, Any] | None = None
) -> ToolCall:
    try:
        value = whole_json(arguments) if arguments.strip() not in ("", "null") else {}
    except ValueError as error:
        fault = f"are not valid JSON ({error})"
    else:
        if isinstance(value, dict):
            return ToolCall(call_id, name, value, extra=extra or {})
        fault = "are not a JSON object"
    problem = (
        f"The arguments {fault}, so the tool did not run: {quoted(arguments)}\n"
        "Call again with one JSON object."
    )
    return ToolCall(call_id, name, {}, problem, extra or {})


def call_from_object(value: Any) -> ToolCall | None:
    """Read `{"name": ..., "arguments": ...}`, or its common respellings."""
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict):
        return None
    name = value.get("name") or value.get("action") or value.get("tool")
    if not isinstance(name, str):
        return None
    arguments = next(
        (value[key] for key in ("arguments", "parameters", "action_input") if key in value),
        {k: v for k, v in value.items() if k not in ("name", "action", "tool", "type", "id")},
    )
    as_text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return read_call(name, as_text)


def finished_calls(calls: Sequence[ToolCall], *, cut_off: bool) -> tuple[ToolCall, ...]:
    """Stop the last call of a cut-off reply, even if it parses: some servers close the JSON."""
    if cut_off and calls:
        return (*calls[:-1], dataclasses.replace(calls[-1], arguments={}, problem=_CUT_OFF))
    return tuple(calls)
