"""A LangGraph node around an agent's `arun`."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from deskhand.core.errors import SetupError
from deskhand.core.results import RunResult
from deskhand.core.threads import run_sync
from deskhand.integrations.langchain.history import RECORDS, conversation_of, messages_in, recorded


def node_of(run: Callable[..., Awaitable[RunResult]], key: str) -> Runnable[Any, Any]:
    async def answer(state: Any, config: RunnableConfig) -> dict[str, Any]:
        messages = messages_in(state, key) or []
        asked = next((m for m in reversed(messages) if isinstance(m, HumanMessage)), None)
        if asked is None:
            raise SetupError(f"The state's `{key}` has no human message to answer.")
        conversation = conversation_of(messages[:-1] if messages[-1] is asked else messages)
        configurable = config.get("configurable", {})
        known = len(conversation.messages) + 1  # and the question
        result = await run(
            str(asked.text), conversation=conversation, context=_context(configurable)
        )
        return {key: [_message(result, recorded(conversation.messages[known:]))]}

    def answer_now(state: Any, config: RunnableConfig) -> dict[str, Any]:
        return run_sync(answer(state, config))

    return RunnableLambda(answer_now, answer, name="deskhand")


def _context(configurable: dict[str, Any]) -> object:
    try:
        from langgraph.runtime import get_runtime

        context = get_runtime().context
    except (ImportError, RuntimeError, LookupError, AttributeError):  # called outside a graph
        context = None
    return configurable.get("context") if context is None else context


def _message(result: RunResult, records: str) -> AIMessage:
    usage = result.usage
    return AIMessage(
        result.answer if result.output is not None else result.marked_answer,
        usage_metadata={
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
        },
        response_metadata={
            RECORDS: records,
            "cost": result.cost,
            "stop_reason": result.stop_reason,
            "unchecked": result.unchecked,
            "files": [str(path) for step in result.steps for path in step.result.files],
        },
    )
