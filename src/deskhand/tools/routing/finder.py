"""The `find_tools` tool."""

from deskhand.core.errors import ToolError
from deskhand.core.routing import Selection, ToolFinder
from deskhand.core.threads import in_thread
from deskhand.tools.routing.ranker import Ranker


class FindTools(ToolFinder):
    public_results = safe_to_repeat = True
    outside_results = False  # it gives names alone, and none of a server's prose

    def __init__(self, name: str, ranker: Ranker, selection: Selection, count: int) -> None:
        self.name, self._ranker, self._selection, self._count = name, ranker, selection, count

    async def run(self, query: str) -> str:
        """Find more tools, if none of those listed fits. Many more exist.

        Args:
            query: What the tool should do, in a few words, or its name.
        """
        ranked = await in_thread(lambda: self._ranker.ranked(query))
        if not ranked:
            raise ToolError(
                "No tool matches. Try other words, in English or the language of the tools' "
                "descriptions, or tell the user that there is no tool for this."
            )
        # Past the best few, only new ones count, so that searching again reaches further.
        new = [tool for tool in ranked if tool not in self._selection][: self._count]
        found = [*ranked[: self._count], *(t for t in new if t not in ranked[: self._count])]
        self._selection.add(found)
        names = ", ".join(tool.name for tool in found)
        return f"These tools are now on offer, best match first: {names}. Call the one that fits."
