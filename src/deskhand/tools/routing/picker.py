"""Has a cheap model pick from the shortlist."""

import asyncio
from collections.abc import Sequence

from deskhand.core import secrets
from deskhand.core.events import Notice
from deskhand.core.messages import UserMessage
from deskhand.core.model import Emit, ModelSession, Prompt
from deskhand.core.tool import Tool
from deskhand.tools.routing.texts import NAME, ends_of

SECONDS = 30
_CANDIDATES = 20
_DESCRIPTION_CHARS, _QUESTION_CHARS = 200, 1000
_TASK = (
    "Don't answer the last request. Name the tools that it needs, best first, as a list of names "
    "with commas between them and no other words."
)


async def pick(
    session: ModelSession, questions: Sequence[str], ranked: Sequence[Tool], emit: Emit
) -> list[Tool]:
    """The tools that the model names. If it fails there are none, and the user is told."""
    candidates = {tool.name: tool for tool in ranked[:_CANDIDATES]}
    lines = (
        f"{name}: {' '.join(tool.description.split())[:_DESCRIPTION_CHARS]}"
        for name, tool in candidates.items()
    )
    requests = (f"Request: {ends_of(text, _QUESTION_CHARS)}" for text in questions)
    text = "\n".join(["Tools:", *lines, "", *requests, "", _TASK])
    try:
        await session.start(emit)
        async with asyncio.timeout(SECONDS):
            reply = await session.reply(Prompt((), [UserMessage(text)]), emit)
    except TimeoutError:
        cause = f"It took more than {SECONDS:g} s."
    except Exception as error:
        cause = secrets.one_line(str(error))
    else:
        written = " ".join([*(call.name for call in reply.calls), reply.text])
        if names := [name for name in NAME.findall(written) if name in candidates]:
            return [candidates[name] for name in dict.fromkeys(names)]
        cause = "It named none of them."
    finally:
        await session.close()
    emit(Notice(f"The router's model picked no tools, so the shortlist stands. {cause}"))
    return []
