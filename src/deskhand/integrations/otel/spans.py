"""One run's spans."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from deskhand.core import secrets
from deskhand.core.messages import AssistantMessage, ToolCall, UserMessage
from deskhand.core.model import ChatModel, Emit, ModelSession, Prompt
from deskhand.core.observer import Work
from deskhand.core.results import RunResult, ToolResult
from deskhand.integrations.otel import attributes


class RunSpans:
    """The run's span is never made current: a run is a generator, in its caller's context."""

    def __init__(self, tracer: trace.Tracer, *, content: bool) -> None:
        self._tracer, self._content = tracer, content
        self._offered: set[str] = set()

    def begin(self, name: str, model: ChatModel, question: str, conversation_id: str) -> None:
        known = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": name,
            "gen_ai.conversation.id": conversation_id,
            **attributes.of_model(model.name, getattr(model, "endpoint", None)),
        }
        self._conversation_id = conversation_id
        self._run = self._tracer.start_span(f"invoke_agent {name}", attributes=known)
        self._parent = trace.set_span_in_context(self._run)
        self._content = self._content and self._run.is_recording()
        if self._content:
            asked = attributes.input_messages([UserMessage(question)])
            self._run.set_attribute("gen_ai.input.messages", asked)

    async def model_call(
        self, model: ChatModel, session: ModelSession, prompt: Prompt, emit: Emit
    ) -> AssistantMessage:
        endpoint, before = getattr(session, "endpoint", None), session.usage
        known = attributes.of_model(model.name, endpoint) | attributes.of_request(endpoint)
        self._offered.update(offer.tool.name for offer in prompt.offers)
        with self._span("chat", known["gen_ai.request.model"], SpanKind.CLIENT, known) as span:
            if self._content:
                span.set_attributes(_content_of(prompt))
            try:
                reply = await session.reply(prompt, emit)
            finally:
                span.set_attributes(attributes.of_usage(session.usage, before))
            span.set_attribute("gen_ai.response.finish_reasons", [attributes.finish_reason(reply)])
            if self._content:
                span.set_attribute("gen_ai.output.messages", attributes.output_messages(reply))
            return reply

    async def tool_call(self, step_id: str, call: ToolCall, work: Work) -> ToolResult:
        # A name that the model made up is content, and could be anything.
        name = call.name if call.name in self._offered else "unknown"
        known = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": secrets.hide_known(call.id),
            "gen_ai.tool.type": "function",
            "deskhand.step.id": step_id,
        }
        with self._span("execute_tool", name, SpanKind.INTERNAL, known) as span:
            if self._content:
                span.set_attribute("gen_ai.tool.call.arguments", attributes.as_json(call.arguments))
            result = await work()
            if not result.ok:
                self._fail(span, "tool_error", result.text)
            elif self._content:
                span.set_attribute("gen_ai.tool.call.result", attributes.clean(result.text))
            return result

    def end(self, outcome: RunResult | BaseException | None) -> None:
        span = self._run
        if isinstance(outcome, RunResult):
            span.set_attribute("deskhand.stop_reason", outcome.stop_reason)
            span.set_attribute("deskhand.unchecked_figures", len(outcome.unchecked))
            if outcome.cost is not None:
                span.set_attribute("deskhand.cost", outcome.cost)
            if self._content:
                answer = attributes.output_messages(AssistantMessage(outcome.answer))
                span.set_attribute("gen_ai.output.messages", answer)
        else:
            self._raised(span, outcome or asyncio.CancelledError())
        span.end()

    @contextmanager
    def _span(
        self, operation: str, subject: str, kind: SpanKind, known: attributes.Attributes
    ) -> Iterator[Span]:
        known |= {
            "gen_ai.operation.name": operation,
            "gen_ai.conversation.id": self._conversation_id,
        }
        span = self._tracer.start_span(f"{operation} {subject}", self._parent, kind, known)
        token = context.attach(trace.set_span_in_context(span, self._parent))
        try:
            yield span
        except BaseException as error:
            self._raised(span, error)
            raise
        finally:
            context.detach(token)
            span.end()

    def _raised(self, span: Span, error: BaseException) -> None:
        self._fail(span, type(error).__name__, str(error))

    def _fail(self, span: Span, kind: str, message: str) -> None:
        """An error's message may quote data, so it counts as content."""
        span.set_attribute("error.type", kind)
        said = attributes.clean(secrets.one_line(message)) if self._content else None
        span.set_status(StatusCode.ERROR, said)


def _content_of(prompt: Prompt) -> attributes.Attributes:
    found = {"gen_ai.input.messages": attributes.input_messages(prompt.history)}
    if prompt.instructions:
        parts = [{"type": "text", "content": prompt.instructions}]
        found["gen_ai.system_instructions"] = attributes.as_json(parts)
    return found
