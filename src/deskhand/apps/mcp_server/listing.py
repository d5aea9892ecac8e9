"""What the client is told of the tools."""

from collections.abc import Sequence

from mcp import types

from deskhand.core.guidance import Briefing
from deskhand.core.model import Offer
from deskhand.core.offers import by_name
from deskhand.core.tool import Tool
from deskhand.core.usage import estimate_tokens

# Many clients drop a server's instructions, and some cut a description at 2,048 characters.
_DESCRIPTION_TOKENS = 600
_LOOK_UP_TOKENS = 6_000
_TAKES_RESULTS = (
    "Each table that a tool here returns has an id, such as r1, by which this takes it."
)


class LookUp(Tool):
    """Gives a tool's briefing, which an agent would have put in the prompt."""

    safe_to_repeat = True
    outside_results = False

    def __init__(self, owner: Tool, max_chars: int) -> None:
        self._owner = owner
        self._max_tokens = min(_LOOK_UP_TOKENS, max_chars // 3)
        is_database = _is_built_in(owner) and owner.name == "database_query"
        self.name = "database_schema" if is_database else f"{owner.name[:58]}_guide"
        subject = "tables, columns, sample values and notes" if is_database else "facts needed"
        self.description = f"Get the {subject} for {owner.name}. Use it before calling that tool."
        # The guard asks a database itself for its samples and notes; the rest isn't private.
        self.public_results = is_database or owner.public_results

    def run(self, search: str = "") -> str:
        """Look up.

        Args:
            search: Your question or its key words. They pick what is shown if not all of it fits.
        """
        return self._owner.brief(search, self._max_tokens).text


def offers_of(tools: Sequence[Tool], max_chars: int) -> list[Offer]:
    """Each tool with as much of its briefing as its description has room for. This may block."""
    offers = []
    for tool in tools:
        if type(tool).brief is Tool.brief:
            offers.append(Offer(tool, Briefing()))
            continue
        room = max(_DESCRIPTION_TOKENS - estimate_tokens(tool.description), 0)
        briefing = tool.brief("", room)
        extras = by_name(briefing.extra_tools) | by_name([LookUp(tool, max_chars)])
        offers += [Offer(tool, briefing), *(Offer(each, Briefing()) for each in extras.values())]
    return offers


def listed(offer: Offer, *, saves_files: bool) -> types.Tool:
    tool, function = offer.tool, offer.tool.schema["function"]
    parts = [function["description"]]
    if tool.takes_results:
        parts += [_TAKES_RESULTS]
    if offer.briefing.text:
        parts += [f"{LookUp(tool, 0).name} has more, and is up to date.\n\n{offer.briefing.text}"]
    return types.Tool(
        name=tool.name,
        description=" ".join(filter(None, parts)),
        input_schema=function["parameters"],
        annotations=_annotations(tool, saves_files),
    )


def _annotations(tool: Tool, saves_files: bool) -> types.ToolAnnotations:
    """Clients skip their own question for a read-only tool, so only known code is called that."""
    is_known = _is_built_in(tool) or (isinstance(tool, LookUp) and tool.name == "database_schema")
    goes_out = not is_known or tool.outgoing({"packages": ["any"]}) is not None
    makes_files = saves_files and tool.takes_results
    runs_code_outside = goes_out and tool.guide.language == "python"
    return types.ToolAnnotations(
        read_only_hint=is_known and not (makes_files or runs_code_outside),
        destructive_hint=not is_known,
        idempotent_hint=tool.safe_to_repeat and not makes_files,
        open_world_hint=goes_out,
    )


def _is_built_in(tool: Tool) -> bool:
    return type(tool).__module__.startswith("deskhand.tools.")
