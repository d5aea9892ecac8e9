"""The one loop: ask the model, run its calls, and repeat until it answers."""

import dataclasses
import datetime
import itertools
import uuid
from collections.abc import AsyncGenerator, Iterator, Sequence
from functools import partial

from deskhand.core.approval import Gate, Policy
from deskhand.core.context import RunContext
from deskhand.core.conversation import Conversation
from deskhand.core.dispatch import Dispatch
from deskhand.core.events import (
    DraftWithdrawn,
    Event,
    RunFinished,
    TextDelta,
    TurnStarted,
)
from deskhand.core.limits import Limits
from deskhand.core.links import with_links
from deskhand.core.messages import AssistantMessage, Message, ToolRound, UserMessage
from deskhand.core.model import ModelSession, Prompt
from deskhand.core.offers import by_name, make_offers, offer_tokens
from deskhand.core.referee import Referee
from deskhand.core.relay import Relay
from deskhand.core.results import RunResult, Step
from deskhand.core.tool import Tool
from deskhand.core.usage import estimate_tokens
from deskhand.core.window import Window

# Room for a protocol's own instructions and the referee's note.
_PROTOCOL_TOKENS = 300


async def run_loop(
    run: RunContext,
    *,
    model: ModelSession,
    tools: Sequence[Tool],
    instructions: str,
    conversation: Conversation,
    limits: Limits,
    policy: Policy,
    stream: bool,
) -> AsyncGenerator[Event, None]:
    async with Relay(model.start) as starting:
        async for event in starting:
            yield event

    question = run.question
    for tool in tools:
        tool.warm()
    offers = await make_offers(tools, question, model.prompt_tokens)
    offered = by_name(offer.tool for offer in offers)
    fixed_tokens = offer_tokens(offers) + estimate_tokens(instructions) + _PROTOCOL_TOKENS
    asked = UserMessage(question)
    window = Window(conversation.messages, asked, model.prompt_tokens - fixed_tokens)
    today = f"{datetime.date.today():%Y-%m-%d (%A)}"
    referee = Referee(question, doubts_memory=model.is_small and bool(offers))
    gate = Gate(policy, run, [*conversation.messages, asked], offers)
    call_ids = _call_ids(conversation.messages)
    steps: list[Step] = []

    def record(message: Message) -> int:
        # A question is kept only with its first reply, so a failed request leaves no trace.
        if not steps:
            conversation.add(asked)
        return conversation.add(message)

    for turn in itertools.count(1):
        yield TurnStarted(turn)
        last = referee.stop_reason is not None
        prompt = Prompt(offers, window.fitted(), instructions, today, referee.note, last, stream)
        draft: list[str] = []
        async with Relay(partial(model.reply, prompt)) as asking:
            async for event in asking:
                _follow_draft(draft, event)
                yield event
        reply = _with_unique_ids(asking.result, call_ids)

        if ending := referee.ending(reply):
            answer, stop_reason = ending
            answer = with_links(answer, question, steps)
            record(dataclasses.replace(reply, text=answer, calls=(), calls_in_text=False))
            for event in _settle_draft(draft, answer):
                yield event
            yield RunFinished(RunResult(answer, steps, model.usage, model.cost, [], stop_reason))
            return
        for event in _settle_draft(draft, ""):
            yield event

        if reply.calls:
            calls = {conversation.new_step_id(): call for call in reply.calls}
            dispatch = Dispatch(calls, offered, run, limits, gate)
            # Kept up to date from the start: a caller may stop reading and ask again at once.
            place = record(ToolRound(reply, dispatch.steps))
            keep = partial(_keep_round, conversation, place, reply, dispatch)
            async with Relay(partial(dispatch.run, keep)) as running:
                async for event in running:
                    yield event
            round_ = ToolRound(reply, dispatch.steps)
            window.add(round_)
            steps.extend(round_.steps)
            referee.saw(round_)
        referee.stop(limits.reached(turn, model.usage, model.cost))


def _keep_round(
    conversation: Conversation, place: int, reply: AssistantMessage, dispatch: Dispatch
) -> None:
    conversation.replace(place, ToolRound(reply, dispatch.steps))


def _follow_draft(draft: list[str], event: Event) -> None:
    if isinstance(event, TextDelta):
        draft.append(event.text)
    elif isinstance(event, DraftWithdrawn):
        draft.clear()


def _settle_draft(pieces: list[str], answer: str) -> Iterator[Event]:
    """Make the text streamed so far add up to exactly the answer."""
    draft = "".join(pieces)
    if not answer.startswith(draft):
        draft = ""
        yield DraftWithdrawn()
    if rest := answer[len(draft) :]:
        yield TextDelta(rest)


def _call_ids(history: Sequence[Message]) -> set[str]:
    return {call.id for m in history if isinstance(m, ToolRound) for call in m.reply.calls}


def _with_unique_ids(reply: AssistantMessage, used: set[str]) -> AssistantMessage:
    calls = []
    for call in reply.calls:
        # A usable id stays as it is: Gemini keeps a signature in it.
        if not call.id.strip() or call.id in used:
            call = dataclasses.replace(call, id=f"call_{uuid.uuid4().hex[:24]}")
        used.add(call.id)
        calls.append(call)
    return dataclasses.replace(reply, calls=tuple(calls))
