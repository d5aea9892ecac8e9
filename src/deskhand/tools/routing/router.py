"""`Router`: when tools are routed, and which of them always stay."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from deskhand.core.errors import SetupError
from deskhand.core.model import ChatModel
from deskhand.core.settings import Settings, load_settings
from deskhand.core.tool import Tool
from deskhand.tools.routing.hub import embedding_sources
from deskhand.tools.routing.ranker import Ranker
from deskhand.tools.routing.shortlist import Shortlister


class Router:
    """How an agent with many tools chooses the few that a question is offered.

    Args:
        above: Route when the agent has more tools than this.
        offer: How many to offer at most, beside those that are pinned or already used.
        pinned: Names of tools that are always on offer. `*` matches any text.
        embeddings: An ONNX model on Hugging Face, its folder, or "off". By default a multilingual
            one, if the `router` extra is installed.
        model: A cheap model that picks from a longer shortlist. By default, none.
        settings: In place of `DESKHAND_*` and config.toml.
    """

    def __init__(
        self,
        *,
        above: int = 20,
        offer: int = 5,
        pinned: Iterable[str] = (),
        embeddings: str | Path | None = None,
        model: str | ChatModel | None = None,
        settings: Settings | None = None,
    ) -> None:
        for name, value, least in (("above", above, 0), ("offer", offer, 1)):
            if not isinstance(value, int) or value < least:
                raise SetupError(f"`{name}` must be a whole number from {least} up, not {value!r}.")
        self._pinned = [pinned] if isinstance(pinned, str) else list(pinned)
        if not all(isinstance(name, str) for name in self._pinned):
            raise SetupError('`pinned` takes the names of tools, such as pinned=["stock_level"].')
        self._above, self._offer, self._embeddings = above, offer, embeddings
        self._model, self._settings = model, settings

    def over(
        self, tools: Sequence[Tool], cache: Path, model_named: Callable[[str, Settings], ChatModel]
    ) -> Shortlister | None:
        """The routing for one agent's tools, or None if all of them are to be offered."""
        for pattern in self._pinned:
            if not any(fnmatchcase(tool.name, pattern) for tool in tools):
                raise SetupError(f"There is no tool named {pattern!r} to pin.")
        if len(tools) <= self._above:
            return None
        settings = self._settings or load_settings()
        # A configured name may be absent, so that one config suits every run.
        patterns = [*self._pinned, *settings.pinned_tools]
        pinned: list[Tool] = []
        others: list[Tool] = []
        for tool in tools:
            stays = _must_stay(tool) or any(fnmatchcase(tool.name, p) for p in patterns)
            (pinned if stays else others).append(tool)
        if len(others) <= self._offer:
            return None
        name = self._embeddings or settings.router_embeddings
        ranker = Ranker(others, embedding_sources(name, cache, offline=settings.offline))
        picker = self._model or settings.router_model or None
        if isinstance(picker, str):
            picker = model_named(picker, settings)
        return Shortlister(pinned, ranker, self._offer, picker)


def _must_stay(tool: Tool) -> bool:
    """Built-in tools do, and any with a briefing: the guard on private values reads those once."""
    is_built_in = any(kind.__module__.startswith("deskhand.tools.") for kind in type(tool).__mro__)
    return is_built_in or type(tool).brief is not Tool.brief
