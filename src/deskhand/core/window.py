"""Fits a history into a model's context."""

import dataclasses
from collections.abc import Sequence

from deskhand.core import jsontext
from deskhand.core.errors import SetupError
from deskhand.core.messages import AssistantMessage, Message, ToolRound, UserMessage
from deskhand.core.results import Step
from deskhand.core.usage import estimate_tokens

_MARKUP_TOKENS = 12
_OLD_RESULT_CHARS = 300


class Window:
    """One run's history. Old results are shortened first, then the oldest turns are dropped.

    What was trimmed stays trimmed, so the prefix that a server has cached changes rarely.
    """

    def __init__(self, earlier: Sequence[Message], question: UserMessage, max_tokens: int) -> None:
        self._question, self._max_tokens = question, max_tokens
        if (needed := _tokens(question)) > max_tokens:
            raise SetupError(
                f"The question needs about {needed:,} tokens, and the model has room for "
                f"{max(max_tokens, 0):,} beside its instructions and tools. "
                "Shorten it, offer fewer tools, or raise the model's context_tokens."
            )
        self._messages = [*earlier, question]
        self._sizes = [_tokens(message) for message in self._messages]

    def add(self, message: Message) -> None:
        self._messages.append(message)
        self._sizes.append(_tokens(message))

    @property
    def tokens(self) -> int:
        return sum(self._sizes)

    def fitted(self) -> Sequence[Message]:
        excess = self.tokens - self._max_tokens
        for index in range(len(self._messages) - 1):
            if excess <= 0:
                break
            excess -= self._shorten(index, _OLD_RESULT_CHARS)
        while excess > 0 and (oldest := self._oldest()):
            excess -= sum(self._sizes[oldest])
            del self._messages[oldest], self._sizes[oldest]
        chars = self._max_tokens * 3
        while excess > 0 and chars > _OLD_RESULT_CHARS:
            chars = chars * 3 // 4
            excess -= self._shorten(-1, chars)
        return tuple(self._messages)

    def _oldest(self) -> slice | None:
        """The oldest question with all that followed it, or else this question's oldest round."""
        if self._messages[0] is self._question:
            return slice(1, 2) if len(self._messages) > 2 else None
        starts = (i for i, m in enumerate(self._messages) if i and isinstance(m, UserMessage))
        return slice(0, next(starts))

    def _shorten(self, index: int, chars: int) -> int:
        """Cut one round's results, and return the tokens saved."""
        message, before = self._messages[index], self._sizes[index]
        if isinstance(message, ToolRound) and any(len(s.text) > chars for s in message.steps):
            shorter = ToolRound(message.reply, tuple(_cut(s, chars) for s in message.steps))
            self._messages[index], self._sizes[index] = shorter, _tokens(shorter)
        return before - self._sizes[index]


def _cut(step: Step, chars: int) -> Step:
    if len(step.text) <= chars:
        return step
    kept_whole = f"Tools given {step.id} still get all of it." if step.result.columns else ""
    notice = f"\n[The rest was cut to save room. {kept_whole or 'Call again for what you need.'}]"
    kept = step.text[: chars - len(notice)]
    # End on a whole line where there is one: half a number reads as another number.
    text = (kept.rpartition("\n")[0] or kept + "…")[: len(kept)] + notice
    result = dataclasses.replace(step.result, text=text, truncated=True)
    return dataclasses.replace(step, result=result)


def _tokens(message: Message) -> int:
    if isinstance(message, ToolRound):
        return _tokens(message.reply) + sum(
            estimate_tokens(step.tool + jsontext.dumps(step.arguments) + step.text) + _MARKUP_TOKENS
            for step in message.steps
        )
    extra = str(message.extra) if isinstance(message, AssistantMessage) and message.extra else ""
    return estimate_tokens(message.text + extra) + _MARKUP_TOKENS
