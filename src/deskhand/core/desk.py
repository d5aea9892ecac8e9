"""What the model has in front of it: tools and history, fitted to its context."""

from collections.abc import Sequence

from deskhand.core import journal
from deskhand.core.errors import ContextExceeded, SetupError
from deskhand.core.messages import Message, ToolRound, UserMessage
from deskhand.core.model import Offer
from deskhand.core.offers import make_offers, offer_tokens
from deskhand.core.results import Step
from deskhand.core.routing import Selection
from deskhand.core.tool import Tool
from deskhand.core.usage import estimate_tokens
from deskhand.core.window import Window

# Room for a protocol's own instructions and the referee's note.
_PROTOCOL_TOKENS = 300
_MAX_REFITS = 4
# Briefings may take half of the prompt, and the history needs some.
_ROUTED_SHARE = 3


class Desk:
    """Call `fit` first."""

    def __init__(
        self,
        selection: Selection,
        earlier: Sequence[Message],
        asked: UserMessage,
        instructions: str,
    ) -> None:
        self._selection, self._earlier, self._asked = selection, list(earlier), asked
        self._tools: list[Tool] = []
        self._own_tokens = estimate_tokens(instructions) + _PROTOCOL_TOKENS
        self._rounds: list[ToolRound] = []
        self._refits = 0
        self.offers: list[Offer] = []
        #: This run's steps by id, each with as much of its text as the model was first shown.
        self.seen: dict[str, Step] = {}

    async def fit(self, prompt_tokens: int) -> None:
        self._prompt_tokens, before = prompt_tokens, {tool.name for tool in self._tools}
        self._tools = self._on_offer()
        for tool in self._tools:
            if tool.name not in before:
                tool.warm()
        offers = await make_offers(self._tools, self._asked.text, prompt_tokens)
        self.offers[:] = await journal.current().briefed(offers)
        self._fixed_tokens = offer_tokens(self.offers) + self._own_tokens
        self._window = Window(self._earlier, self._asked, prompt_tokens - self._fixed_tokens)
        for round_ in self._rounds:
            self._window.add(round_)

    async def refit(self, error: ContextExceeded) -> None:
        """The server has less room than was thought. Aim lower, or raise if that has failed too."""
        self._refits += 1
        if self._refits > _MAX_REFITS:
            raise error
        sent = self._fixed_tokens + self._window.tokens
        if self._rounds:
            for step in self._rounds[-1].steps:
                self.seen.pop(step.id, None)
        try:
            await self.fit(min(sent * 2 // 3, (error.limit or sent) * 3 // 4))
        except SetupError:  # nothing is left to cut, and the server's refusal says more
            raise error from None

    async def add(self, round_: ToolRound) -> None:
        self._rounds.append(round_)
        self._window.add(round_)
        if self._on_offer() != self._tools:
            await self.fit(self._prompt_tokens)

    def history(self) -> Sequence[Message]:
        messages = self._window.fitted()
        if isinstance(newest := messages[-1], ToolRound):
            self.seen |= {step.id: step for step in newest.steps if step.id not in self.seen}
        return messages

    def _on_offer(self) -> list[Tool]:
        return self._selection.within(self._prompt_tokens // _ROUTED_SHARE)
