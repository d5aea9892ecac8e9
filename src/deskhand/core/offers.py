"""Works out which tools a question is offered, and how much of the context they take."""

import functools
import json
from collections.abc import Iterable, Sequence

from deskhand.core.errors import SetupError
from deskhand.core.guidance import Briefing
from deskhand.core.model import Offer
from deskhand.core.threads import in_thread
from deskhand.core.tool import Tool
from deskhand.core.usage import estimate_tokens

# A larger briefing costs more on every turn than looking things up does.
_MAX_BRIEFING_TOKENS = 24_000


def by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if tool.name in named:
            raise SetupError(f"Two tools are named {tool.name!r}. Rename one, or leave one out.")
        named[tool.name] = tool
    return named


async def make_offers(tools: Sequence[Tool], question: str, prompt_tokens: int) -> list[Offer]:
    briefers = [tool for tool in tools if type(tool).brief is not Tool.brief]
    budget = min(prompt_tokens // 2, _MAX_BRIEFING_TOKENS) // max(len(briefers), 1)
    offers = []
    # Small models lean towards the last tool listed, and most questions are about the data.
    for tool in sorted(tools, key=briefers.__contains__):
        briefing = Briefing()
        if tool in briefers:
            briefing = await in_thread(functools.partial(tool.brief, question, budget))
        offers.append(Offer(tool, briefing))
        offers.extend(Offer(extra, Briefing()) for extra in briefing.extra_tools)
    return offers


def offer_tokens(offers: Sequence[Offer]) -> int:
    schemas = json.dumps([offer.tool.schema for offer in offers], ensure_ascii=False, default=str)
    return estimate_tokens(schemas) + sum(estimate_tokens(o.briefing.text) for o in offers)
