"""Finds a conversation's table, and gets all of it."""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from deskhand.core.conversation import Conversation
from deskhand.core.errors import SetupError
from deskhand.core.results import Step
from deskhand.core.tables import Tables
from deskhand.core.tool import Tool

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, slots=True)
class Whole:
    """`read_again` is when the source was asked anew, if only a preview had been kept."""

    table: "pa.Table"
    read_again: datetime.datetime | None
    notes: list[str]


def table_step(conversation: Conversation, step_id: str | None = None) -> Step:
    """By default the last table, passing over lone values if there is anything larger."""
    tables = {s.id: s for s in conversation.steps.values() if s.ok and s.result.columns}
    if not tables:
        raise SetupError("This conversation made no table. Export it as .html or .md instead.")
    if step_id is None:
        larger = [s for s in tables.values() if len(s.result.columns) * len(s.result.rows) != 1]
        return (larger or list(tables.values()))[-1]
    if step_id not in tables:
        fault = "isn't a table" if step_id in conversation.steps else "doesn't exist"
        raise SetupError(f"The result {step_id[:40]} {fault}. The tables are: {', '.join(tables)}.")
    return tables[step_id]


def needs_source(step: Step) -> bool:
    spill = step.result.spill
    return step.result.truncated and not (spill and spill.exists())


async def read_whole(step: Step, tools: Iterable[Tool] = ()) -> Whole:
    """Raises ToolError rather than give a part. `tools` matter only if `needs_source`."""
    tables = Tables({step.id: step}, {tool.name: tool.read_whole for tool in tools})
    table = await tables.get(step.id)
    return Whole(table, tables.read_again_at(step.id), tables.notes([step.id]))
