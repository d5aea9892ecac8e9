"""`Agent`: wires a model and tools to the loop."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing
from types import MappingProxyType
from typing import Any, Self

import pydantic

from deskhand.core import jsontext, secrets
from deskhand.core.approval import Approver, Policy
from deskhand.core.context import RunContext
from deskhand.core.conversation import Conversation
from deskhand.core.errors import SetupError
from deskhand.core.events import Event, RunFinished
from deskhand.core.limits import Limits
from deskhand.core.loop import Setup, run_loop
from deskhand.core.model import ChatModel
from deskhand.core.offers import by_name
from deskhand.core.output import OutputType
from deskhand.core.recorder import Store
from deskhand.core.results import DEFAULT_MAX_RESULT_CHARS, RunResult
from deskhand.core.tables import Tables
from deskhand.core.threads import in_thread, run_sync
from deskhand.core.tool import DEFAULT_TIMEOUT, Tool
from deskhand.core.workspace import Workspace
from deskhand.models.choice import choose_model

Instructions = str | Callable[[RunContext], str | Awaitable[str]]


class Agent:
    """Answers questions with a model and tools. It holds no run state, so runs may overlap.

    Args:
        model: A name or a `Model`. By default the configured model, else one whose key is in the
            environment, else the local one.
        tools: `Tool` objects or plain functions, sync or async.
        instructions: Text for the system prompt, or a function of the `RunContext` that returns it.
        max_turns: Replies that may call tools. At any limit, one more request gets the answer.
        max_tokens: Input and output tokens for one run.
        max_cost: US dollars for one run.
        tool_timeout: Seconds for a call to a tool that sets no timeout of its own.
        max_result_chars: How much of one result the model gets.
        approve: Gets an `ApprovalRequest`, and returns True to let the call run. Sync or async.
        allow: Names of tools whose calls are approved ahead.
        store: Where conversations are kept, step by step. By default, nowhere.
        output_type: A pydantic model. Each answer is then JSON, and `RunResult.output` its value.
    """

    def __init__(
        self,
        model: str | ChatModel | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        *,
        instructions: Instructions | None = None,
        max_turns: int = 10,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        tool_timeout: float = DEFAULT_TIMEOUT,
        max_result_chars: int = DEFAULT_MAX_RESULT_CHARS,
        approve: Approver | None = None,
        allow: Iterable[str] = (),
        store: Store | None = None,
        output_type: type[pydantic.BaseModel] | None = None,
    ) -> None:
        if not isinstance(tools, Iterable) or isinstance(tools, str):
            raise SetupError("`tools` must be a list, such as tools=[Calculator()].")
        self.tools = tuple(by_name(map(_as_tool, tools)).values())
        self.limits = Limits(max_turns, max_tokens, max_cost, tool_timeout, max_result_chars)
        self.instructions = instructions
        if approve is not None and not callable(approve):
            raise SetupError("`approve` must be a function. To approve ahead, use allow=[NAME].")
        self.policy = Policy(approve, frozenset([allow] if isinstance(allow, str) else allow))
        self.store = store
        shape = None if output_type is None else OutputType(output_type)
        self._setup = Setup(self.tools, self.limits, self.policy, store, shape)
        self._workspace = Workspace()
        self.model: ChatModel = (
            choose_model(model).model if model is None or isinstance(model, str) else model
        )
        if max_cost is not None and not self.model.has_price:
            raise SetupError(
                f"A cost limit needs a price, and {self.model.name} has none. Give it one "
                "(`price` in config.toml, or Model(price=...)), or limit max_tokens instead."
            )
        secrets.remember_environment()

    def run(
        self, question: str, *, conversation: Conversation | None = None, context: object = None
    ) -> RunResult:
        """Answer one question. It works inside a running event loop too."""
        return run_sync(self.arun(question, conversation=conversation, context=context))

    async def arun(
        self, question: str, *, conversation: Conversation | None = None, context: object = None
    ) -> RunResult:
        async with aclosing(self._events(question, conversation, context, stream=False)) as events:
            [result] = [event.result async for event in events if isinstance(event, RunFinished)]
        return result

    def stream(
        self, question: str, *, conversation: Conversation | None = None, context: object = None
    ) -> AsyncGenerator[Event, None]:
        """Answer one question as a stream of events. The last is `RunFinished`."""
        return self._events(question, conversation, context, stream=True)

    async def _events(
        self, question: str, conversation: Conversation | None, context: object, *, stream: bool
    ) -> AsyncGenerator[Event, None]:
        if not isinstance(question, str) or not question.strip():
            raise SetupError("The question is empty. Pass some text.")
        conversation = conversation or Conversation()
        steps = MappingProxyType(conversation.steps)
        tables = Tables(steps, {tool.name: tool.read_whole for tool in self.tools})
        run = RunContext(jsontext.encodable(question), context, steps, tables, self._workspace)
        instructions = await self._instructions(run)
        session = self.model.session()
        loop = run_loop(
            self._setup,
            run,
            model=session,
            instructions=instructions,
            conversation=conversation,
            stream=stream,
        )
        try:
            async with aclosing(loop):
                async for event in loop:
                    if isinstance(event, RunFinished):
                        await session.close()  # many callers stop reading here
                    yield event
        finally:
            await session.close()

    async def _instructions(self, run: RunContext) -> str:
        text = self.instructions(run) if callable(self.instructions) else self.instructions
        return (await text if inspect.isawaitable(text) else text) or ""

    def close(self) -> None:
        """Release what the tools hold, and delete the charts and other files that they made."""
        for tool in self.tools:
            tool.close()
        self._workspace.close()

    async def aclose(self) -> None:
        await in_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


def _as_tool(candidate: Tool | Callable[..., Any]) -> Tool:
    if isinstance(candidate, Tool):
        _ = candidate.schema  # a broken tool fails now, not in the middle of a run
        return candidate
    if isinstance(candidate, type):
        raise SetupError(
            f"{candidate.__name__} is a class. Pass {candidate.__name__}(...) instead."
        )
    if not callable(candidate):
        raise SetupError(f"A tool is a function or a Tool, not a {type(candidate).__name__}.")
    return Tool.from_function(candidate)
