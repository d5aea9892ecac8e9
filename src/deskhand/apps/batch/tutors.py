"""Keeps what a tutor decided, since the requests that follow are recalled by their order.

Its verdicts come from live data, and from probes that may time out. Given another one, a resumed
row would take the reply to one request for the reply to another.
"""

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from deskhand.core.guidance import Lesson, Review, Tutor
from deskhand.core.model import Offer

#: Gives what the work gave when this row first asked under that key. It blocks.
Once = Callable[[object, Callable[[], Any]], Any]


def with_kept_tutor(offer: Offer, once: Once) -> Offer:
    if (tutor := offer.tool.tutor()) is None:
        return offer
    kept: Tutor = _KeptTutor(offer.tool.name, tutor, once)
    tool = copy.copy(offer.tool)  # other rows share the tool itself
    vars(tool)["tutor"] = lambda: kept
    return dataclasses.replace(offer, tool=tool)


@dataclass(frozen=True, slots=True)
class _KeptTutor:
    tool: str
    own: Tutor
    once: Once

    def is_about(self, question: str) -> bool:
        return bool(self.once([self.tool, "about", question], lambda: self.own.is_about(question)))

    def lesson(self, question: str, briefing: str, max_tokens: int) -> Lesson:
        """The rest of it is long, and only words a request."""
        lesson = self.own.lesson(question, briefing, max_tokens)
        lack = self.once([self.tool, "lesson", question, max_tokens], lambda: lesson.lack)
        return dataclasses.replace(lesson, lack=lack)

    def review(self, code: str, question: str) -> Review:
        def work() -> dict[str, Any]:
            return dataclasses.asdict(self.own.review(code, question))

        return Review(**self.once([self.tool, "review", code, question], work))
