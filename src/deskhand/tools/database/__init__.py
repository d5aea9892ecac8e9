"""Read-only SQL for a model."""

from deskhand.tools.database.tool import Database, SourceInfo

__all__ = ["Database", "SourceInfo"]
