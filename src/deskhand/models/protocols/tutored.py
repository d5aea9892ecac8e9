"""A small model's calls to a tool that has a tutor: drafted, gone over, and drafted again."""

import dataclasses
from functools import partial

from deskhand.core.guidance import Review, Tutor
from deskhand.core.messages import AssistantMessage, ToolCall
from deskhand.core.model import Offer, Prompt
from deskhand.core.threads import in_thread
from deskhand.models.completion import Completion
from deskhand.models.endpoint import Endpoint
from deskhand.models.protocols import code, markup, plain, prompts, situation
from deskhand.models.protocols.calls import finished_calls, read_call
from deskhand.models.protocols.draft import Draft, without_thinking
from deskhand.models.protocols.tutoring import Tutoring
from deskhand.models.request import Request

_DRAFTS = 3
_DRAFT_TOKENS = 400  # a longer draft is going round in circles
_LESSON_SHARE = 0.7
_AGAIN = "Write the corrected query."
_SHORTER = prompts.user("Keep the query short and simple.")


async def write(
    tutoring: Tutoring, prompt: Prompt, endpoint: Endpoint, complete: prompts.Complete
) -> AssistantMessage:
    """A call for the part that is due, or the answer that the data lacks what it needs."""
    offer, tutor, question = tutoring.offer, tutoring.tutor, tutoring.request
    guide, may_give_up = offer.tool.guide, tutoring.is_all_it_needs and not tutoring.coach.steps
    room = int(endpoint.prompt_tokens * _LESSON_SHARE)
    lesson = await in_thread(partial(tutor.lesson, question, offer.briefing.text, room))
    system = prompts.paragraphs(
        lesson.rules or guide.instructions,
        prompts.today_line(prompt),  # put last, it turns into a filter that nobody asked for
        prompts.data_text(lesson.data),
        prompt.instructions,
    )
    clues = prompts.data_text(lesson.clues) + situation.in_digits(question)
    asked = f"{question}\n{clues}".rstrip()
    turns = [prompts.user(situation.of(prompt, asked))]
    lack = lesson.lack if may_give_up else ""
    grammar = code.grammar(guide, lack) if endpoint.constraints == "grammar" else None
    longest = _DRAFT_TOKENS if grammar else None  # without one, it may think first
    earlier = [asked for asked, _ in situation.earlier_turns(prompt)[-situation.EARLIER_TURNS :]]
    drafts: dict[str, Review] = {}
    while len(drafts) < _DRAFTS:
        request = Request(prompts.chat(system, turns), grammar=grammar, max_tokens=longest)
        completion = await complete(request, Draft)
        text = without_thinking(completion.text)
        draft = _draft_in(text, completion, offer)
        if completion.cut_off and _SHORTER not in turns:
            turns.append(_SHORTER)
            continue
        if completion.cut_off or draft in drafts:
            break
        if lesson.lack and draft.startswith(lesson.lack):
            review = Review("", lack=draft.removeprefix(lesson.lack))
        else:
            review = await in_thread(partial(_review, tutor, draft, question, earlier))
        if review.lack and may_give_up and all(each.fault for each in drafts.values()):
            return AssistantMessage(plain.lack(review.lack, question), gives_up=True)
        if review.lack:
            break
        drafts[draft] = review
        if not (objection := review.fault or review.doubt):
            break
        turns += [
            prompts.assistant(text or draft),
            prompts.user(prompts.data_text(objection), _AGAIN),
        ]
    # The last that would run, since each was written knowing what was wrong with the one before.
    best = min(reversed(drafts.values()), key=lambda each: bool(each.fault), default=Review(draft))
    call = ToolCall("", offer.tool.name, {guide.argument or "": best.code})
    calls = finished_calls([call], cut_off=completion.cut_off and not drafts)
    return AssistantMessage(calls=calls, calls_in_text=True)


def _draft_in(text: str, completion: Completion, offer: Offer) -> str:
    """With no grammar to hold it, a model may write a call or its arguments instead of code."""
    name, body = offer.tool.name, code.within(text)
    calls = [read_call(raw.name, raw.arguments) for raw in completion.calls]
    if body.startswith(("{", markup.OPEN)) or (body == text and markup.OPEN in text):
        calls += [*markup.split_calls(body, {name}, ())[1], read_call(name, body)]
    given = (call.arguments.get(offer.tool.guide.argument or "") for call in calls)
    return next((each for each in given if isinstance(each, str)), body)


def _review(tutor: Tutor, draft: str, question: str, earlier: list[str]) -> Review:
    """A follow-up keeps the dates of earlier questions, so a doubt must hold with those too."""
    alone = tutor.review(draft, question)
    if not earlier or alone.fault or alone.lack:
        return alone
    whole = tutor.review(draft, "\n".join([question, *earlier]))
    doubts = (line for line in alone.doubt.splitlines() if line in whole.doubt)
    return dataclasses.replace(alone, code=whole.code, doubt="\n".join(doubts))
