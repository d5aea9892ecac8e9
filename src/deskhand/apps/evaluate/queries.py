"""Runs gold SQL, and reads an agent's queries whole, through the read-only database tool."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from deskhand.apps.evaluate.cases import Case
from deskhand.apps.evaluate.grading import Verdict, grade
from deskhand.apps.evaluate.records import Reply
from deskhand.apps.evaluate.tables import Gold, Rows, gold_of
from deskhand.core.errors import ToolError
from deskhand.core.results import Step, ToolResult
from deskhand.core.threads import in_thread
from deskhand.core.tool import Tool

if TYPE_CHECKING:
    import pyarrow as pa

MAX_GOLD_CELLS = 2_000_000


async def gold_results(case: Case, database: Tool) -> list[Gold]:
    """Raises ToolError if a query fails."""
    results = []
    for sql in case.sql:
        table = await database.read_whole(
            Step("gold", database.name, {"sql": sql}, 0, ToolResult())
        )
        if table.num_rows * table.num_columns > MAX_GOLD_CELLS:
            raise ToolError(f"Its result is over the limit of {MAX_GOLD_CELLS:,} cells.")
        results.append(gold_of(sql, table.column_names, _rows(table)))
    return results


async def judge(
    case: Case, reply: Reply, database: Tool | None = None, gold: Sequence[Gold] = ()
) -> Verdict:
    """Grade a reply. A step with an `sql` argument, and only a preview or text, is run again."""
    tables: dict[str, Rows] = {}
    if case.sql and database:
        gold = gold or await gold_results(case, database)
        for step in reply.steps:
            if step.ok and (step.result.truncated or not step.result.columns):
                with contextlib.suppress(ToolError):  # too large or too slow to be the gold result
                    if (table := await _whole(step, database)) is not None:
                        is_possible = any(table.num_rows == len(each.rows) for each in gold)
                        # Only the length of any other is looked at.
                        tables[step.id] = _rows(table) if is_possible else [()] * table.num_rows
    return await in_thread(
        lambda: grade(
            case,
            reply.answer,
            reply.steps,
            gold=gold,
            tables=tables,
            unchecked=reply.unchecked,
            stop_reason=reply.stop_reason,
        )
    )


async def _whole(step: Step, database: Tool) -> "pa.Table | None":
    from deskhand.core import arrow

    if step.result.spill and step.result.spill.exists():
        return arrow.read_spill(step.result.spill)
    return await database.read_whole(step) if isinstance(step.arguments.get("sql"), str) else None


def _rows(table: "pa.Table") -> Rows:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))
