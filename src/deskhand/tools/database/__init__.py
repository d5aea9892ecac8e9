"""Read-only SQL for a model."""

from deskhand.tools.database.opening import SourceInfo
from deskhand.tools.database.tool import Database

__all__ = ["Database", "SourceInfo"]
