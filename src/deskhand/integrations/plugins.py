"""The tools that installed packages add."""

from collections.abc import Callable, Collection

from deskhand.core.entry_points import plugins
from deskhand.core.errors import SetupError
from deskhand.core.offers import by_name
from deskhand.core.tool import Tool

GROUP = "deskhand.tools"


def plugin_tools(report: Callable[[str], object], taken: Collection[str] = ()) -> list[Tool]:
    """`report` hears of each plug-in that is skipped: it is broken, or wants a name in use."""
    found: dict[str, Tool] = {}
    for plugin in plugins(GROUP):
        try:
            tools = by_name(_tools_of(plugin.load()))
        except (Exception, SystemExit) as error:
            report(plugin.skipped(error))
            continue
        if clash := next((name for name in tools if name in found or name in taken), None):
            report(plugin.skipped(f"there is already a tool named {clash}"))
        else:
            found |= tools
    return list(found.values())


def _tools_of(value: object) -> list[Tool]:
    tools = [_as_tool(each) for each in (value if isinstance(value, list | tuple) else [value])]
    for tool in tools:
        _ = tool.schema  # a broken tool fails now, not in the middle of a run
    return tools


def _as_tool(value: object) -> Tool:
    from deskhand.integrations.langchain import from_langchain, is_langchain_tool

    if isinstance(value, type) and issubclass(value, Tool):
        return value()
    if isinstance(value, Tool):
        return value
    if is_langchain_tool(value):
        return from_langchain(value)
    if callable(value) and not isinstance(value, type):
        return Tool.from_function(value)
    raise SetupError(f"it gives a {type(value).__name__}, not a tool, a function or a list of them")
