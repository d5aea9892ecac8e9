"""Runs a client's calls as an agent's would be run: through the gate, each as a named step."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from types import MappingProxyType
from typing import Any

from deskhand.apps.mcp_server.listing import LookUp, offers_of
from deskhand.apps.mcp_server.memory import ConnectionGate, Memory
from deskhand.core.approval import ApprovalRequest, Policy
from deskhand.core.context import RunContext
from deskhand.core.dispatch import MAX_CALLS_AT_ONCE, Dispatch
from deskhand.core.limits import Limits
from deskhand.core.messages import ToolCall
from deskhand.core.offers import by_name
from deskhand.core.results import Step, ToolResult
from deskhand.core.settings import Settings
from deskhand.core.tables import STEP_ID, Tables
from deskhand.core.tool import Tool
from deskhand.core.workspace import Workspace

Approve = Callable[[ApprovalRequest], Awaitable[bool]]


class Connection:
    def __init__(self, tools: Sequence[Tool], settings: Settings) -> None:
        """This may block."""
        self.limits = Limits(
            tool_timeout=settings.tool_timeout, max_result_chars=settings.max_result_chars
        )
        self.offers = offers_of(tools, settings.max_result_chars)
        self._tools = by_name(offer.tool for offer in self.offers)
        self._memory = Memory()
        self._approvers: dict[str, Approve] = {}
        policy = Policy(self._approve, frozenset(settings.allow))
        self._gate = ConnectionGate(policy, self.offers, self._memory)
        self._slots = asyncio.Semaphore(MAX_CALLS_AT_ONCE)
        self._calls = 0

    async def call(self, name: str, arguments: dict[str, Any], approve: Approve) -> Step:
        self._calls += 1
        step_id = f"r{self._calls}"
        if not STEP_ID.fullmatch(step_id):
            failure = ToolResult.failure(
                "This connection is out of result ids. Restart the server."
            )
            return Step(step_id, name, arguments, 0, failure)
        for tool in self._tools.values():  # not at the start: many connections never make a call
            tool.warm()
        async with self._slots:
            # Whole tables are held only for the call that reads them.
            steps, workspace = MappingProxyType(self._memory.steps), Workspace()
            tables = Tables(steps, {name: tool.read_whole for name, tool in self._tools.items()})
            run = RunContext(steps=steps, tables=tables, workspace=workspace)
            calls = {step_id: ToolCall(step_id, name, arguments)}
            dispatch = Dispatch(calls, self._tools, run, self.limits, self._gate)
            self._approvers[step_id] = approve
            try:
                await dispatch.run()
            finally:  # a cancelled call is kept too, so that it isn't repeated unasked
                del self._approvers[step_id]
                self._memory.add(dispatch.steps[0], workspace)
        if isinstance(self._tools.get(name), LookUp):
            self._gate.read_briefings_again()
        return dispatch.steps[0]

    def close(self) -> None:
        self._memory.close()

    async def _approve(self, request: ApprovalRequest) -> bool:
        return await self._approvers[request.id](request)
