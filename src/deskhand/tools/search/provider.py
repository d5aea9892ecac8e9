"""What a search provider is given, and what it must do."""

import abc
import re
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from deskhand.core.http import checked_url
from deskhand.tools.search.findings import Findings
from deskhand.tools.service import Service

Topic = Literal["general", "news", "finance"]
Depth = Literal["basic", "advanced", "fast", "ultra-fast"]


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    count: int
    topic: Topic
    depth: Depth | None

    @property
    def without_bangs(self) -> str:
        """On some services, `!name` hands the query to another site."""
        return re.sub(r"(?<!\S)!+(?=\S)|(?<=\w)!(?!\S)", "", self.text)


class Provider(abc.ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    default_url: ClassVar[str] = ""
    path: ClassVar[str]
    key_variable: ClassVar[str] = ""

    def __init__(self, base_url: str, key: str, timeout: float) -> None:
        url_variable = f"DESKHAND_{self.name.upper()}_URL"
        base = checked_url(base_url, url_variable)
        self.url = base.removesuffix(self.path.rstrip("/")) + self.path
        self.service = Service(self.title, url_variable, timeout, self.key_variable, key)

    async def find(self, query: Query) -> Findings:
        """Search within the timeout, retries included."""
        async with self.service.in_time():
            return await self.search(query)

    @abc.abstractmethod
    async def search(self, query: Query) -> Findings:
        """No hits is a finding. Anything else that goes wrong is a ToolError."""


def listed(value: object) -> list[Any]:
    """For `Service.reading`: an empty object or text in place of a list isn't "no hits"."""
    if not isinstance(value, list):
        raise TypeError("not a list")
    return value
