"""The loop that anyone would write: the schema in the prompt, then calls until an answer."""

import json

from deskhand import RunResult, Usage
from evals.baselines import chat

MAX_TURNS = 10  # Deskhand's default


async def answer(question, toolbox, endpoint):
    tools = [
        chat.function(
            name,
            description,
            {
                "type": "object",
                "properties": {argument: {"type": "string", "description": meaning}},
                "required": [argument],
            },
        )
        for name, (description, argument, meaning) in toolbox.offered.items()
    ]
    messages = [
        {"role": "system", "content": toolbox.instructions},
        {"role": "user", "content": question},
    ]
    usage = Usage()
    for _ in range(MAX_TURNS):
        reply, calls = await chat.complete(endpoint, messages, tools)
        usage += reply.usage
        if not calls:
            return RunResult(
                reply.text,
                toolbox.steps,
                usage,
                None,
                [],
                "cut_off" if reply.cut_off else "answered",
            )
        results = [await toolbox.call(call.name, call.arguments) for call in calls]
        messages += _round(reply, calls, results)
    return RunResult("", toolbox.steps, usage, None, [], "max_turns")


def _round(reply, calls, results):
    said = {**reply.extra, "role": "assistant", "content": reply.text}
    if not reply.calls:
        # A template that writes calls as text may drop `tool_calls`, so these go back as text.
        text = "\n".join(f"<tool_response>\n{result}\n</tool_response>" for result in results)
        return [said, {"role": "user", "content": text}]
    said["tool_calls"] = [
        {
            **call.extra,
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
        }
        for call in calls
    ]
    return [
        said,
        *(
            {"role": "tool", "tool_call_id": call.id, "content": text}
            for call, text in zip(calls, results, strict=True)
        ),
    ]
