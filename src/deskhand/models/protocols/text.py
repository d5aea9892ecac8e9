"""The `text` protocol: Thought, Action, Observation, for models without function calling."""

from collections.abc import Iterator

from deskhand.core import jsontext
from deskhand.core.messages import AssistantMessage, ToolRound, UserMessage
from deskhand.core.model import Offer, Prompt
from deskhand.models.endpoint import Endpoint
from deskhand.models.protocols import actions, markup, prompts
from deskhand.models.protocols.calls import finished_calls
from deskhand.models.protocols.coaching import Coach
from deskhand.models.protocols.draft import Draft, without_thinking
from deskhand.models.request import Request, WireMessage

_OBSERVATION = "\nObservation:"
_FORMAT = """To use a tool, reply in exactly this form, then stop:
Thought: what you need next
Action: the tool's name
Action Input: its arguments, as one JSON object

You will get the result as an Observation. Never write one yourself.
When you can answer, reply:
Final Answer: your answer"""


async def reply(prompt: Prompt, endpoint: Endpoint, complete: prompts.Complete) -> AssistantMessage:
    tool_list = "\n".join(["Tools:", *map(_describe, prompt.offers)])
    system = prompts.system_text(prompt, *([tool_list, _FORMAT] if prompt.offers else []))
    note = prompt.note and f"{prompt.note} Keep to the form: Action, or Final Answer."
    request = Request(
        prompts.chat(system, _history(prompt, endpoint), note),
        # This would cut an answer that has such a line, so it is only for models that are slow
        # and invent observations often.
        stop=[_OBSERVATION] if prompt.offers and endpoint.small else (),
        stream=prompt.stream,
    )
    after = actions.ANSWER if prompt.offers else None
    completion = await complete(request, lambda: Draft(after=after, until=(markup.OPEN,)))
    tools = {
        offer.tool.name: offer.tool.schema["function"]["parameters"] for offer in prompt.offers
    }
    text, calls = actions.read_reply(without_thinking(completion.text), tools)
    if not calls:  # a model trained on <tool_call> falls back into it
        text, calls = markup.split_calls(text, tools, prompts.outside_text(prompt))
    return AssistantMessage(
        text,
        finished_calls(calls, cut_off=completion.cut_off),
        completion.extra,
        calls_in_text=bool(calls),
        cut_off=completion.cut_off,
    )


def _describe(offer: Offer) -> str:
    function = offer.tool.schema["function"]
    shape = {
        key: value
        for key, value in function["parameters"].items()
        if key not in ("type", "additionalProperties")
    }
    return f"- {function['name']}: {function['description']}\n  {jsontext.dumps(shape)}"


def _history(prompt: Prompt, endpoint: Endpoint) -> Iterator[WireMessage]:
    coach, label = Coach(prompt, endpoint), "Final Answer: " if prompt.offers else ""
    for message in prompt.history:
        if isinstance(message, UserMessage):
            yield prompts.user(coach.with_question(message.text))
        elif isinstance(message, AssistantMessage):
            yield {**message.extra, **prompts.assistant(label + message.text)}
        else:
            yield {**message.reply.extra, **prompts.assistant(_actions(message))}
            results = (f"Observation: {markup.inert(step.text)}" for step in message.steps)
            yield prompts.user(*results, coach.after(message.steps))


def _actions(round_: ToolRound) -> str:
    lines = [f"Thought: {round_.reply.text}"] if round_.reply.text else []
    for call in round_.reply.calls:
        lines += [f"Action: {call.name}", f"Action Input: {jsontext.dumps(call.arguments)}"]
    return "\n".join(lines)
