"""Runs one turn's calls in parallel, and gives each exactly one result."""

import asyncio
import copy
import time
from collections.abc import Mapping

from deskhand.core.context import RunContext
from deskhand.core.events import StepFinished, StepStarted
from deskhand.core.limits import Limits
from deskhand.core.messages import ToolCall
from deskhand.core.model import Emit
from deskhand.core.results import Step, ToolResult
from deskhand.core.tool import Tool

MAX_CALLS_AT_ONCE = 32

_INTERRUPTED = ToolResult.failure(
    "This call was interrupted before it returned. It may have run, in part or in full."
)


class Dispatch:
    def __init__(
        self,
        calls: Mapping[str, ToolCall],
        tools: Mapping[str, Tool],
        run: RunContext,
        limits: Limits,
    ) -> None:
        """`calls` is keyed by step id."""
        self._calls, self._tools, self._run, self._limits = calls, tools, run, limits
        self._finished: dict[str, Step] = {}
        self._slots = asyncio.Semaphore(MAX_CALLS_AT_ONCE)

    async def run(self, emit: Emit) -> None:
        async with asyncio.TaskGroup() as group:
            for step_id, call in self._calls.items():
                group.create_task(self._run_one(step_id, call, emit))

    def steps(self) -> tuple[Step, ...]:
        """One step for each call, in order, even if the run was cancelled."""
        return tuple(
            self._finished.get(step_id) or Step(step_id, call.name, call.arguments, 0, _INTERRUPTED)
            for step_id, call in self._calls.items()
        )

    async def _run_one(self, step_id: str, call: ToolCall, emit: Emit) -> None:
        async with self._slots:
            emit(StepStarted(step_id, call.name, call.arguments))
            started = time.perf_counter()
            result = await self._result_of(call)
        step = Step(step_id, call.name, call.arguments, time.perf_counter() - started, result)
        self._finished[step_id] = step
        emit(StepFinished(step))

    async def _result_of(self, call: ToolCall) -> ToolResult:
        tool = self._tools.get(call.name)
        if tool is None and (call.name or not call.problem):
            offered = f"The tools are: {', '.join(self._tools)}." if self._tools else "Answer now."
            return ToolResult.failure(f"There is no tool named {call.name[:80]!r}. {offered}")
        if tool is None or call.problem:
            return ToolResult.failure(call.problem or "")
        return await tool.invoke(
            copy.deepcopy(call.arguments),  # a tool that edits them must not rewrite the history
            self._run,
            timeout=self._limits.tool_timeout,
            max_chars=self._limits.max_result_chars,
        )
