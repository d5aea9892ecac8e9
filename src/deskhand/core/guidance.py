"""What a tool tells the model beyond its schema."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deskhand.core.tool import Tool


@dataclass(frozen=True, slots=True)
class Briefing:
    """Facts that the model needs before it can call a tool, such as a database's schema.

    Attributes:
        text: Goes into the system prompt. Keep it the same across questions, for caches.
        summary: One line on what there is, such as table names, for choosing among tools.
        extra_tools: Tools to offer beside this one for this question.
    """

    text: str = ""
    summary: str = ""
    extra_tools: tuple["Tool", ...] = ()


@dataclass(frozen=True, slots=True)
class Guide:
    """A tool's own prompt under the `guided` protocol.

    Attributes:
        instructions: How to write the arguments. The description is used if this is empty.
        requests: Short requests that this tool is right for, shown when choosing a tool.
        examples: Pairs of a request and the right reply, shown when writing the arguments.
        argument: If set, the model writes only this argument, as code, instead of JSON.
        language: The code fence's language for that argument.
        cue: Finds the questions that surely need this tool. A small model is told so, under any
            protocol.
        later_cue: The same, for a later part of a question that is asked in steps.
        starts: The words that the code may start with. Any, if empty.
    """

    instructions: str = ""
    requests: tuple[str, ...] = ()
    examples: tuple[tuple[str, str], ...] = ()
    argument: str | None = None
    language: str = ""
    starts: tuple[str, ...] = ()
    cue: re.Pattern[str] | None = None
    later_cue: re.Pattern[str] | None = None
