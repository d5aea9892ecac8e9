"""Every exception that Deskhand raises on purpose. Each message is one line."""


class DeskhandError(Exception):
    """The base of Deskhand's exceptions."""


class SetupError(DeskhandError, ValueError):
    """A setting, source or tool is wrong. The message names the cause and the fix."""


class ModelError(DeskhandError):
    """A request to the model failed for good."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ContextExceeded(ModelError):
    """The prompt didn't fit. `limit` is the server's own figure in tokens, if it gave one."""

    def __init__(
        self, message: str, *, status: int | None = None, limit: int | None = None
    ) -> None:
        super().__init__(message, status=status)
        self.limit = limit


class ToolError(DeskhandError):
    """Raise it in a tool to fail the call with exactly this message. Say what to try next."""


class StoreError(DeskhandError):
    """Stored conversations can't be read or written. The message names the cause."""
