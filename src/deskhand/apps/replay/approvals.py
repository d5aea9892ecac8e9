"""A run's approvals, and one more: a call that isn't safe to repeat waits for a yes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from deskhand.core.approval import Gate
from deskhand.core.results import Step
from deskhand.core.tool import Tool


class ReplayGate(Gate):
    #: The stored steps that came before the call. Its arguments were written from their results.
    stored: Sequence[Step] = ()
    #: Why the last call needed an approval that it did not get.
    reason = ""

    async def _reason(self, tool: Tool, arguments: dict[str, Any], seen: Sequence[Step]) -> str:
        # Renamed, since private values are remembered by step id.
        stored = [dataclasses.replace(step, id=f"the stored {step.id}") for step in self.stored]
        reasons = [await super()._reason(tool, arguments, [*seen, *stored])]
        if not tool.safe_to_repeat:
            reasons.append(f"{tool.name} isn't marked as safe to repeat, and it has run before.")
        self.reason = " ".join(filter(None, reasons))
        return self.reason

    async def refusal(
        self, step_id: str, tool: Tool, arguments: dict[str, Any], seen: Sequence[Step]
    ) -> str:
        self.reason = ""
        refusal = await super().refusal(step_id, tool, arguments, seen)
        self.reason = self.reason if refusal else ""
        return refusal
