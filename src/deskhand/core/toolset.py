"""A source of several tools, such as a server."""

from abc import ABC, abstractmethod
from collections.abc import Collection

from deskhand.core.tool import Tool


class Toolset(ABC):
    @abstractmethod
    def tools(self, taken: Collection[str]) -> list[Tool]:
        """Its tools, under names that aren't taken. This may block. Closing a tool releases it."""
