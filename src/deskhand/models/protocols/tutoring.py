"""Decides when a small model's next move goes through a tool's tutor."""

from dataclasses import dataclass
from typing import Self

from deskhand.core.guidance import Tutor
from deskhand.core.model import Offer, Prompt
from deskhand.core.threads import in_thread
from deskhand.core.tool import Tool
from deskhand.models.endpoint import Endpoint
from deskhand.models.protocols.coaching import NEXT_PART, Coach


@dataclass(frozen=True, slots=True)
class Tutoring:
    """`coach` has followed the history to its end."""

    offer: Offer
    tutor: Tutor
    others: tuple[Tool, ...]
    coach: Coach

    @classmethod
    def of(cls, coach: Coach, prompt: Prompt, endpoint: Endpoint) -> Self | None:
        for offer in prompt.offers if endpoint.small and not prompt.answer_now else ():
            # A tutor tries drafts out, which a tool that needs approval must not.
            if not offer.tool.needs_approval and (tutor := offer.tool.tutor()):
                others = tuple(other.tool for other in prompt.offers if other is not offer)
                return cls(offer, tutor, others, coach)
        return None

    @property
    def request(self) -> str:
        """The part of the question that is due."""
        return (self.coach.due and self.coach.due.part) or self.coach.question

    @property
    def is_all_it_needs(self) -> bool:
        """A tool with no cue, such as one of the user's, may be needed at any time."""
        question = self.coach.question
        may_be_needed = (t for t in self.others if not t.guide.cue or t.is_cued_by(question))
        return not NEXT_PART.search(question) and not any(may_be_needed)

    @property
    def is_over(self) -> bool:
        """Whether only the answer is left."""
        return [s.tool for s in self.coach.steps] == [self.offer.tool.name] and self.is_all_it_needs

    def covers(self, name: str) -> bool:
        """One call for each part of a question. A call after that is the model's own."""
        is_new_part = self.request != self.coach.question and not self.coach.must_retry
        is_first = all(step.tool != name for step in self.coach.steps)
        return name == self.offer.tool.name and (is_first or is_new_part)

    async def is_due(self) -> bool:
        """Whether the model needn't be asked which tool comes next."""
        due, name = self.coach.due, self.offer.tool.name
        if not due or not self.covers(name) or not all(tool.guide.cue for tool in self.others):
            return False
        if due.tool:
            return due.tool == name
        return await in_thread(lambda: self.tutor.is_about(self.request))
