"""Traces each figure in an answer to a step or to what was given, with no model call."""

import datetime
import re
from collections.abc import Sequence

from deskhand.core.figures import Figure
from deskhand.core.messages import Message, ToolRound, UserMessage
from deskhand.core.model import Offer
from deskhand.core.results import Step

_NUMBER = re.compile(r"(?<![A-Za-z\d.])\d+(?:\.\d+)?(?![.)、] |\d)")


def trace(
    answer: str,
    history: Sequence[Message],
    steps: Sequence[Step],
    offers: Sequence[Offer],
    instructions: str,
    today: datetime.date,
) -> list[Figure]:
    """`history` ends with the question. `steps` are this run's, as the model was shown them."""
    earlier = [step for m in history if isinstance(m, ToolRound) for step in m.steps]
    texts = [("today", str(today)), ("instructions", instructions)]
    texts += [("notes", offer.briefing.text) for offer in offers]
    texts += [("question", m.text) for m in history if isinstance(m, UserMessage)]
    texts += [(step.id, step.text) for step in (*earlier, *steps) if step.ok]
    sources = {number: name for name, text in texts for number in _NUMBER.findall(text)}
    return [Figure(m[0], *m.span(), sources.get(m[0])) for m in _NUMBER.finditer(answer)]
