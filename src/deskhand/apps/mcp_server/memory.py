"""One connection's results, within limits, and the guard that depends on them."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from deskhand.core import jsontext
from deskhand.core.approval import Gate, Policy
from deskhand.core.context import RunContext
from deskhand.core.model import Offer
from deskhand.core.results import Step, ToolResult
from deskhand.core.tool import Tool
from deskhand.core.workspace import Workspace

MAX_CHARS = 4_000_000
MAX_FILE_BYTES = 1_000_000_000
_STEP_CHARS = 400  # what a step costs beyond its text, so at most 10,000 are kept


class Memory:
    """The oldest results go first. The newest always stays."""

    def __init__(self) -> None:
        self.steps: dict[str, Step] = {}
        self.lost_private = False
        self._lost_outside: Step | None = None
        self._chars: dict[str, int] = {}
        self._folders: dict[str, tuple[Workspace, int]] = {}

    def seen(self) -> list[Step]:
        """What the client has read. Outside text still counts once it is forgotten here."""
        return [*filter(None, [self._lost_outside]), *self.steps.values()]

    def add(self, step: Step, workspace: Workspace) -> None:
        result = step.result
        self.steps[step.id] = step
        held = jsontext.dumps([step.arguments, result.rows, result.links])
        self._chars[step.id] = _STEP_CHARS + len(step.text) + len(held)
        excess = sum(self._chars.values()) - MAX_CHARS
        while excess > 0 and len(self.steps) > 1:
            excess -= self._forget(next(iter(self.steps)))
        if result.files or result.spill:
            self._folders[step.id] = workspace, _bytes_of(result)
        else:
            workspace.close()
        while len(self._folders) > 1 and sum(n for _, n in self._folders.values()) > MAX_FILE_BYTES:
            self._delete_files(next(iter(self._folders)))

    def close(self) -> None:
        for step_id in list(self._folders):
            self._delete_files(step_id)

    def _forget(self, step_id: str) -> int:
        step = self.steps.pop(step_id)
        self.lost_private |= not step.result.public
        if step.result.outside:
            empty = ToolResult(public=True, outside=True)
            self._lost_outside = dataclasses.replace(step, arguments={}, result=empty)
        self._delete_files(step_id)
        return self._chars.pop(step_id)

    def _delete_files(self, step_id: str) -> None:
        if kept := self._folders.pop(step_id, None):
            kept[0].close()


def _bytes_of(result: ToolResult) -> int:
    total = 0
    for path in filter(None, [*result.files, result.spill]):
        with suppress(OSError):
            total += path.stat().st_size
    return total


class ConnectionGate(Gate):
    """The client may remember values that the server no longer has. Then nothing leaves unasked."""

    def __init__(self, policy: Policy, offers: Sequence[Offer], memory: Memory) -> None:
        super().__init__(policy, RunContext(steps=memory.steps), (), offers)
        self._memory = memory

    def read_briefings_again(self) -> None:
        self._ledger = None

    async def refusal(
        self, step_id: str, tool: Tool, arguments: dict[str, Any], seen: Sequence[Step]
    ) -> str:
        return await super().refusal(step_id, tool, arguments, self._memory.seen())

    def _leak(self, tool: Tool, outgoing: Mapping[str, Any], seen: Sequence[Step]) -> str:
        if not self._memory.lost_private:
            return super()._leak(tool, outgoing, seen)
        self._ledger = None
        return (
            "This connection has returned more private data than can be remembered, so the "
            "arguments can't be checked. Restarting the server, with a new chat, ends that."
        )
