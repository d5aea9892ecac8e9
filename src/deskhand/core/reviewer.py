"""Looks over an answer before it is given, and sends it back if that may help."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from deskhand.core.figures import Figure, unchecked
from deskhand.core.output import InvalidOutput, OutputType

_OUTPUT_RETRIES = 2
_QUOTED_CHARS = 1500
_NAMED_FIGURES = 10

_USE_A_TOOL = "Do not answer from memory or work it out yourself. Call a tool now."
_YOUR_ANSWER = "Your answer was:"
_COMPUTE = "Call a tool now to compute what no tool has returned"
_OR_CORRECT = (
    "If you can't, give the whole answer again with only figures from the results, and no apology."
)
_COPIED = re.compile(
    rf"(?:{re.escape(_COMPUTE)}(?: \([^\n)]*\))?\.?|"
    + "|".join(f"{re.escape(s.rstrip('.'))}\\.?" for s in (_YOUR_ANSWER, _OR_CORRECT, _USE_A_TOOL))
    + r")\s*",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    figures: Sequence[Figure] = ()
    output: Any = None


@dataclass(frozen=True, slots=True)
class Objection:
    """What to tell the model. With `needs_no_tool`, the next reply has to be the answer."""

    note: str
    needs_no_tool: bool = False


class Reviewer:
    def __init__(
        self,
        trace: Callable[[str], list[Figure]],
        output_type: OutputType | None,
        needs_tools: Callable[[], Awaitable[bool]],
        *,
        doubts_code: bool,
    ) -> None:
        """`needs_tools` says whether the question matches a schema or holds arithmetic."""
        self._trace, self._output_type, self._needs_tools = trace, output_type, needs_tools
        self._doubts_code = doubts_code
        self._invalid_outputs = 0
        #: The answer that was sent back for its figures. That happens once.
        self.doubted: Answer | None = None

    async def review(self, text: str, *, has_steps: bool, is_last: bool) -> Answer | Objection:
        output = None
        if self._output_type:
            try:
                text, output = self._output_type.read(text)
            except InvalidOutput as error:
                self._invalid_outputs += 1
                if self._invalid_outputs <= _OUTPUT_RETRIES:
                    return await self._to_invalid(text, error, has_steps or is_last)
                if self.doubted:
                    return self.doubted
        elif self.doubted:
            text = _without_the_note(text, self.doubted.text)
        answer = Answer(text, self._trace(text), output)
        if is_last or self.doubted or (self._output_type and output is None):
            return answer
        untraced = unchecked(answer.figures)
        if has_steps and untraced:
            self.doubted = answer
            return Objection(
                f"{_YOUR_ANSWER}\n{text[:_QUOTED_CHARS]}\n\n"
                f"{_COMPUTE} ({', '.join(untraced[:_NAMED_FIGURES])}). {_OR_CORRECT}"
            )
        is_code = self._doubts_code and ("```" in text or "SELECT " in text)
        if not has_steps and (is_code or (untraced and await self._needs_tools())):
            self.doubted = answer
            return Objection(_USE_A_TOOL)
        return answer

    async def _to_invalid(self, text: str, error: InvalidOutput, has_facts: bool) -> Objection:
        note = (
            f"{_YOUR_ANSWER}\n{text[:_QUOTED_CHARS]}\n\nIt doesn't fit the schema: {error}. "
            "Give it again, as JSON alone."
        )
        return Objection(note, needs_no_tool=has_facts or not await self._needs_tools())


def _without_the_note(reply: str, doubted: str) -> str:
    """A small model may copy the note, and the answer that it quotes, into its reply."""
    quoted = f"{_YOUR_ANSWER}\n{doubted[:_QUOTED_CHARS]}\n"
    if not _COPIED.search(reply):
        return reply
    return _COPIED.sub("", reply.replace(quoted, "")).strip() or doubted
