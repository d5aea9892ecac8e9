"""Shows a person exactly what they are asked to approve."""

import json
import re

from deskhand.core import jsontext

# Variation selectors, joiners and fillers count as printable, but show nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


def spelled_out(value: object) -> str:
    """JSON, with every character that can't be seen spelled out."""
    return "".join(
        c if c.isprintable() and not _BLANK.match(c) else json.dumps(c)[1:-1]
        for c in jsontext.dumps(value)
    )
