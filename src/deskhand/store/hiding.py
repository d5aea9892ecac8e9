"""Takes keys and passwords out of a message before it is stored.

Only in a question is a secret guessed from its looks. Anywhere else a guess would spoil data and
SQL, so there it must be a value that is known, or that a question gave away.
"""

import dataclasses
import datetime
import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from deskhand.core import jsontext, secrets
from deskhand.core.figures import Figure
from deskhand.core.messages import AssistantMessage, Message, ToolCall, ToolRound, UserMessage
from deskhand.core.results import Link, Step, ToolResult

HIDDEN = "[hidden]"

# Hiding a shorter value wherever it occurs would mangle ordinary words and numbers.
_SHORTEST_ECHO = 6
_MOST_ECHOES = 100
# "My password is hunter22", but not "whose password is expired".
_IN_WORDS = re.compile(
    r"(?:\b(?:password|passphrase|api key) is:? |(?:密码|密钥|口令) ?(?:[是为][:：]?|[:：=]) ?)"
    r"[\"'“]?(?=[!-~]{0,200}[\d@#$%^&*])([!#-&(-~]{4,200})(?<![.,;?])",
    re.IGNORECASE,
)
# As in `order_key = 1042` and `a.order_key = b.order_key`.
_KEY_COLUMN = re.compile(
    r"(?<!api)(?<!secret)(?<!access)(?<!private)_key(?= ?= ?(?:\w+\.\w+|'?[\w-]{1,12}'?)(?![\w-]))",
    re.IGNORECASE,
)
_WITHOUT_TEXT = (type(None), int, float, datetime.date, datetime.time, datetime.timedelta, Figure)
_SHIELD = "\U0010fffd"


def hide_in_question(text: str) -> str:
    shielded = _KEY_COLUMN.sub(rf"\g<0>{_SHIELD}", secrets.hide_known(text))
    redacted = secrets.redact(shielded).replace(_SHIELD, "")
    return _IN_WORDS.sub(lambda found: found[0].removesuffix(found[1]) + HIDDEN, redacted)


def typed_secrets(question: str) -> Iterator[str]:
    """The values that `hide_in_question` takes out. A model may repeat them."""
    first, *pieces = hide_in_question(question).split(HIDDEN)
    start = len(first)
    for number, piece in enumerate(pieces[:_MOST_ECHOES], 1):
        is_last = number == len(pieces)
        end = len(question) - len(piece) if is_last else question.find(piece, start + 1)
        if end - start >= _SHORTEST_ECHO and question[start:end] != HIDDEN:
            yield question[start:end]
        start = end + len(piece)


class Hider:
    def __init__(self, typed: Iterable[str] = ()) -> None:
        self._typed = sorted(typed, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._typed:
            text = text.replace(secret, HIDDEN)
        return secrets.hide_known(text)

    def finds_any(self, data: bytes) -> bool:
        text = data.decode(errors="replace")
        return self.text(text) != text

    def message(self, message: Message) -> Message:
        if isinstance(message, UserMessage):
            return UserMessage(self.text(hide_in_question(message.text)))
        if isinstance(message, ToolRound):
            return ToolRound(self._reply(message.reply), self.value(message.steps))
        return self._reply(message)

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(self.value, value))
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, bytes | bytearray | memoryview):
            return HIDDEN if self.finds_any(bytes(value)) else value
        if isinstance(value, Path):
            return Path(self.text(str(value)))
        if isinstance(value, AssistantMessage | ToolCall | Step | ToolResult | Link):
            names = (field.name for field in dataclasses.fields(value) if field.init)
            return dataclasses.replace(value, **{n: self.value(getattr(value, n)) for n in names})
        if isinstance(value, Decimal | UUID) or (
            isinstance(value, int) and value.bit_length() < 256
        ):
            return HIDDEN if self.text(str(value)) == HIDDEN else value
        if isinstance(value, _WITHOUT_TEXT):
            return value
        return self.value(json.loads(jsontext.dumps(value)))

    def _reply(self, reply: AssistantMessage) -> AssistantMessage:
        hidden: AssistantMessage = self.value(reply)
        if hidden.text == reply.text:
            return hidden
        return dataclasses.replace(hidden, figures=tuple(self._moved(reply, hidden.text)))

    def _moved(self, reply: AssistantMessage, hidden: str) -> Iterator[Figure]:
        """The figures at their new places, less those that were part of a secret."""
        for figure in reply.figures:
            start = len(self.text(reply.text[: figure.start]))
            if hidden.startswith(figure.text, start):
                yield dataclasses.replace(figure, start=start, end=start + len(figure.text))
