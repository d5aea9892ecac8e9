"""Compares a step's whole result with as much of the old one as was kept."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from deskhand.apps.export.values import rows_of
from deskhand.apps.export.whole import needs_source, read_whole
from deskhand.apps.replay.comparison import Change, Comparison, printed, text_changes
from deskhand.apps.replay.outcome import ReplayedStep
from deskhand.apps.replay.rows import Rows
from deskhand.core.errors import ToolError
from deskhand.core.results import Step
from deskhand.core.tables import Tables

MAX_COMPARED_CELLS = 2_000_000
MAX_LISTED_CHANGES = 1_000


async def compare(old: Step, new: Step, tables: Tables, replayed: ReplayedStep) -> None:
    """Fill in the step's changes and status."""
    changes: Iterator[Change] = text_changes(printed(old), printed(new))
    limit = ""
    if old.result.columns != new.result.columns:
        changes = iter([Change("columns", old.result.columns, new.result.columns), *changes])
    elif old.result.columns:
        table, limit = await _tables(old, new, tables)
        changes = itertools.chain(table.changes(), changes)
    elif old.result.truncated:
        limit = "The old text was cut, so only what was kept is compared."
    replayed.changes = list(itertools.islice(changes, MAX_LISTED_CHANGES))
    replayed.change_count = len(replayed.changes) + sum(1 for _ in changes)
    replayed.notes += [limit] if limit else []
    has_crossed_the_cut = old.result.truncated != new.result.truncated
    is_changed = replayed.changes or (limit and has_crossed_the_cut)
    replayed.status = "changed" if is_changed else "unsure" if limit else "unchanged"


def has_same_files(old: Step, new: Step) -> bool:
    try:
        before, after = ([Path(f).read_bytes() for f in s.result.files] for s in (old, new))
    except OSError:
        return False
    return before == after


async def _tables(old: Step, new: Step, tables: Tables) -> tuple[Comparison, str]:
    """The comparison, and what limited it."""
    count = f"{len(old.result.rows):,}"
    before: Rows = old.result.rows
    after: Rows = new.result.rows
    is_start = needs_source(old)
    try:
        if old.result.truncated and not is_start:
            before = _listed((await read_whole(old)).table)
        if new.result.truncated:
            after = _listed(await tables.get(new.id))
    except ToolError as error:
        previews = Comparison(old, old.result.rows, new.result.rows, is_start=True)
        return previews, f"Only the previews are compared. {error}"
    limit = (
        f"Only a preview was kept, so only its {count} rows are compared. Rows now: {len(after):,}."
    )
    return Comparison(old, before, after, is_start=is_start), limit if is_start else ""


def _listed(table: pa.Table) -> Rows:
    if table.num_rows * table.num_columns > MAX_COMPARED_CELLS:
        raise ToolError(f"The whole result has over {MAX_COMPARED_CELLS:,} cells.")
    return list(rows_of(table))
