"""`Tracing`: what to record, and with which provider."""

from importlib import metadata, util
from typing import TYPE_CHECKING

from deskhand.core.errors import SetupError
from deskhand.core.extras import install_advice
from deskhand.core.model import ChatModel
from deskhand.core.observer import Observer

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider


class Tracing:
    """Pass it as `Agent(tracing=...)`. It makes spans; the provider decides where they go.

    Args:
        provider: By default the global one, which drops spans until your program sets it up.
        content: Also record questions, answers, arguments, results and error messages.
        name: The agent's name in its spans.
    """

    def __init__(
        self, provider: "TracerProvider | None" = None, *, content: bool = False, name: str = ""
    ) -> None:
        require_modules("opentelemetry.trace")
        from opentelemetry import trace

        self.content, self.name = content, name
        self._tracer = trace.get_tracer("deskhand", metadata.version("deskhand"), provider)

    def observe(
        self, model: ChatModel, question: str, conversation_id: str, name: str = ""
    ) -> Observer:
        from deskhand.integrations.otel.spans import RunSpans

        spans = RunSpans(self._tracer, content=self.content)
        spans.begin(name or self.name or "deskhand", model, question, conversation_id)
        return spans


def require_modules(*modules: str) -> None:
    """`opentelemetry` is a namespace, so finding it says nothing of its parts."""
    try:
        if all(map(util.find_spec, modules)):
            return
    except ModuleNotFoundError:
        pass
    raise SetupError(f"The otel extra isn't installed. {install_advice('otel')}")
