"""Reads the BFCL sample, and judges calls as its own checker of Python calls does."""

import json
import re

CATEGORIES = ("simple_python", "multiple", "parallel", "irrelevance")
TYPES = {"dict": "object", "float": "number", "tuple": "array"}


def load(folder, category):
    """Each case's id, question, tools (name, description, parameters) and accepted calls."""
    answers = {}
    if category != "irrelevance":
        answers = {
            row["id"]: row["ground_truth"] for row in _lines(folder / f"{category}.answers.jsonl")
        }
    return [
        {
            "id": row["id"],
            "category": category,
            "question": "\n\n".join(message["content"] for message in row["question"][0]),
            "tools": [
                (_name(f["name"]), f["description"], _schema(f["parameters"]))
                for f in row["function"]
            ],
            "calls": [
                (_name(name), accepted)
                for call in (answers[row["id"]] if answers else ())
                for name, accepted in call.items()
            ],
        }
        for row in _lines(folder / f"{category}.jsonl")
    ]


def _lines(path):
    return map(json.loads, path.read_text(encoding="utf-8").splitlines())


def _name(dotted):
    return dotted.replace(".", "_")


def _schema(shape):
    shape = dict(shape)
    if (kind := shape.pop("type", "any")) != "any":
        shape = {"type": TYPES.get(kind, kind), **shape}
    if "properties" in shape:
        shape["properties"] = {name: _schema(each) for name, each in shape["properties"].items()}
    if "items" in shape:
        shape["items"] = _schema(shape["items"])
    return shape


def is_right(calls, wanted):
    """Whether the (name, arguments) pairs match the wanted ones, one for one, in any order."""
    if not wanted or len(calls) != len(wanted):
        return len(calls) == len(wanted)
    (name, accepted), *rest = wanted
    return any(
        called == name
        and _fits(arguments, accepted)
        and is_right(calls[:at] + calls[at + 1 :], rest)
        for at, (called, arguments) in enumerate(calls)
    )


def _fits(arguments, accepted):
    return arguments.keys() <= accepted.keys() and all(
        any(_same(arguments[name], value) for value in values)
        if name in arguments
        else "" in values
        for name, values in accepted.items()
    )


def _same(given, wanted):
    if isinstance(wanted, dict):
        return isinstance(given, dict) and _fits(given, wanted)
    if isinstance(wanted, list):
        return (
            isinstance(given, list) and len(given) == len(wanted) and all(map(_same, given, wanted))
        )
    if isinstance(wanted, str):
        return isinstance(given, str) and _plain(given) == _plain(wanted)
    return isinstance(given, bool) == isinstance(wanted, bool) and given == wanted


def _plain(text):
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')
