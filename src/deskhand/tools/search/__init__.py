"""The `web_search` tool."""

from deskhand.tools.search.tool import WebSearch

__all__ = ["WebSearch"]
