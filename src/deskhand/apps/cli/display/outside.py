"""Outside text as a person reads it."""

import dataclasses

from deskhand.core.results import ToolResult
from deskhand.core.returns import OUTSIDE_LABEL


def unquoted(result: ToolResult) -> ToolResult:
    """Without the label and the quoting, which are for the model and would hide a table."""
    before, label, quoted = result.text.partition(OUTSIDE_LABEL)
    if not (result.ok and result.outside and label):
        return result
    text = before + quoted.replace("\n> ", "\n").removeprefix("\n")
    return dataclasses.replace(result, text=text)
