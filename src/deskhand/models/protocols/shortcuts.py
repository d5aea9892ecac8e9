"""What a small model's next move is, where that is plain without asking it."""

from collections.abc import Sequence
from functools import partial

from deskhand.core.model import Offer, Prompt
from deskhand.core.threads import in_thread
from deskhand.models.protocols.coaching import Coach
from deskhand.models.protocols.tutoring import Tutoring


async def due(coach: Coach, tutoring: Tutoring | None, prompt: Prompt) -> Offer | None:
    """The tool whose call comes next, and is better written from that tool's own prompt."""
    if offer := coach.due_alone():
        return offer
    if tutoring and await tutoring.is_due():
        return tutoring.offer
    if prompt.note and not coach.steps:  # it answered from its head
        return await in_thread(partial(_bearing_on, coach.question, prompt.offers))
    return _after_a_failed_sum(coach, prompt.offers)


def _bearing_on(question: str, offers: Sequence[Offer]) -> Offer | None:
    """None if a tool with no cue, such as one of the user's, might be the right one."""
    if not all(offer.tool.guide.cue or offer.briefing.text for offer in offers):
        return None
    return next((o for o in offers if o.tool.bears_on(question) and not o.tool.needs_table), None)


def _after_a_failed_sum(coach: Coach, offers: Sequence[Offer]) -> Offer | None:
    """It would send the same expression again. A program has room for the steps."""
    summing = [offer.tool.name for offer in offers if offer.tool.guide.later_cue]
    if len(coach.steps) != 1 or coach.steps[0].ok or coach.steps[0].tool not in summing:
        return None
    if coach.tool_after(coach.steps[0]) in (offer.tool.name for offer in offers):
        return None  # the error names the right tool
    return next((o for o in offers if o.tool.guide.argument and not o.briefing.text), None)
