"""What a tool declares about itself, as data and in words."""

from collections.abc import Collection
from typing import Any

from deskhand.core.tool import Tool

_PHRASES = {
    ("needs_approval", "always"): "always needs approval",
    ("needs_approval", "sometimes"): "needs approval for some arguments",
    ("sends_data_out", True): "sends data out",
    ("public_results", True): "public results",
    ("public_results", False): "private results",
    ("safe_to_repeat", True): "safe to repeat",
    ("allowed", True): "approved ahead",
}


def declarations(tool: Tool, allowed: Collection[str]) -> dict[str, Any]:
    rule = tool.needs_approval
    # A tool may send only some arguments out, and only as it is set up.
    every_argument = dict.fromkeys(tool.schema["function"]["parameters"].get("properties", ()), "?")
    return {
        "needs_approval": "sometimes" if callable(rule) else "always" if rule else "never",
        "sends_data_out": tool.outgoing(every_argument) is not None,
        "public_results": tool.public_results,
        "safe_to_repeat": tool.safe_to_repeat,
        "allowed": tool.name in allowed,
    }


def in_words(declared: dict[str, Any]) -> str:
    return ", ".join(_PHRASES[item] for item in declared.items() if item in _PHRASES)
