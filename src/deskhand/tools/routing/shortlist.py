"""Chooses the tools that a run starts with."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from itertools import zip_longest

from deskhand.core.events import Event
from deskhand.core.messages import AssistantMessage, Message, ToolRound, UserMessage
from deskhand.core.model import ChatModel, Emit, ModelSession
from deskhand.core.routing import Selection
from deskhand.core.threads import in_thread
from deskhand.core.tool import Tool
from deskhand.tools.routing import picker
from deskhand.tools.routing.finder import FindTools
from deskhand.tools.routing.ranker import Ranker

_FEWEST = 3
_EARLIER_QUESTIONS = 2
_CONTEXT_CHARS = 160


class Shortlister:
    """One agent's routing. Its runs share it."""

    def __init__(
        self, pinned: Sequence[Tool], ranker: Ranker, offer: int, model: ChatModel | None
    ) -> None:
        self._pinned, self.ranker, self._offer, self.model = pinned, ranker, offer, model
        taken = {tool.name for tool in (*pinned, *ranker.tools)}
        self._finder_name = "find_tools"
        while self._finder_name in taken:
            self._finder_name += "_"

    async def select(
        self,
        session_of: Callable[[ChatModel], ModelSession],
        question: str,
        earlier: Sequence[Message],
        emit: Emit,
    ) -> Selection:
        """`session_of` gives a session whose spending counts towards the run."""
        loop = asyncio.get_running_loop()

        def report(event: Event) -> None:
            with contextlib.suppress(RuntimeError):  # a download outlives a cancelled run's loop
                loop.call_soon_threadsafe(emit, event)

        asked = [m.text for m in earlier if isinstance(m, UserMessage)][-_EARLIER_QUESTIONS:]

        def rank() -> list[Tool]:
            self.ranker.load(report)
            return self._ranked(question, _context(asked, earlier))

        ranked = await in_thread(rank)
        selection = Selection(self._pinned, self.ranker.tools)
        selection.pinned.insert(
            0, FindTools(self._finder_name, self.ranker, selection, self._offer)
        )
        selection.keep(s.tool for m in earlier if isinstance(m, ToolRound) for s in m.steps)
        chosen = ranked[: self._offer]
        if self.model is not None and len(ranked) > _FEWEST:
            session = session_of(self.model)
            # It may be another company's model, so it gets what the user typed and no results.
            chosen = await picker.pick(session, [*asked, question], ranked, emit) or chosen
        spares = [*ranked[:_FEWEST], *self.ranker.tools[:_FEWEST]]
        count = min(max(len(chosen), _FEWEST), self._offer)
        selection.add(_distinct([*chosen, *spares])[:count])
        return selection

    def _ranked(self, question: str, context: str) -> list[Tool]:
        """A follow-up may go on with the subject or change it, so the two readings take turns."""
        alone = self.ranker.ranked(question)
        if not context:
            return alone
        in_context = self.ranker.ranked(f"{question}\n{context}")
        return _distinct([t for pair in zip_longest(alone, in_context) for t in pair if t])


def _context(asked: Sequence[str], earlier: Sequence[Message]) -> str:
    """The last questions, and the end of the last answer, where it may have proposed something."""
    answer = next((m.text for m in reversed(earlier) if isinstance(m, AssistantMessage)), "")
    parts = [*(text[:_CONTEXT_CHARS] for text in asked), answer[-_CONTEXT_CHARS:]]
    return "\n".join(filter(None, parts))


def _distinct(tools: Sequence[Tool]) -> list[Tool]:
    return list({tool.name: tool for tool in tools}.values())
