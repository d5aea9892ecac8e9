"""Tools that the served agent loads."""

import tempfile
from pathlib import Path

from deskhand import ToolResult, tool
from deskhand.core.results import Link


@tool(needs_approval=True)
def refund(order: str) -> str:
    """Pay a customer back for an order.

    Args:
        order: The order's code.
    """
    with Path("refunds.txt").open("a") as ledger:
        ledger.write(f"{order}\n")
    return "Refunded."


@tool
def look_up(title: str, urls: list[str]) -> ToolResult:
    """Find pages with a title.

    Args:
        title: What they are called.
        urls: Where they are.
    """
    return ToolResult(text=title, links=[Link(url, title, title) for url in urls])


@tool
def write_file(name: str, text: str) -> ToolResult:
    """Write a file for the user.

    Args:
        name: Its name.
        text: What is in it.
    """
    path = Path(tempfile.mkdtemp(dir=Path.cwd())) / name
    path.write_text(text)
    return ToolResult(text="Written.", files=[path])
