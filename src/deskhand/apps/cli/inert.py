"""The one way that text from elsewhere reaches the terminal."""

import json
import re

_ACTIVE = (
    r"\x00-\x08\x0b-\x1f\x7f-\x9f"  # C0 and C1 controls, but for tab and line feed
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # these reorder what follows
    r"\u2028\u2029\ud800-\udfff"
)
_IN_TEXT = re.compile(f"[{_ACTIVE}]")
_IN_LINE = re.compile(rf"[{_ACTIVE}\t\n]")
_BEYOND_ASCII = re.compile(r"[^\t\n -~]")


def inert(text: str, *, one_line: bool = False, ascii_only: bool = False) -> str:
    """Spell out whatever a terminal would act on. The escapes are JSON's, so JSON stays valid."""
    if one_line:
        return _IN_LINE.sub(_escape, text)
    return (_BEYOND_ASCII if ascii_only else _IN_TEXT).sub(_escape, text.replace("\r\n", "\n"))


def _escape(match: re.Match[str]) -> str:
    return json.dumps(match[0])[1:-1]
