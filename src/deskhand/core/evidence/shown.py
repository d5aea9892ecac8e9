"""Splits a step's text, which is all that the model saw, into a table's cells and the rest."""

import re
from dataclasses import dataclass, field

from deskhand.core import jsontext
from deskhand.core.cells import spelt
from deskhand.core.errors import ToolError
from deskhand.core.preview import preview
from deskhand.core.results import Step

_CUT_ROWS = re.compile(r"^\(Cut: only the first \d+ (?:of ([\d,]+) )?rows.*", re.MULTILINE)
_NOTICE = re.compile(
    r"…\(cut from [\d,]+ characters\)|<blob of [\d,]+ bytes>|\[Cut: [^\]\n]{1,80}\]"
    # Half of a number, where the text was cut, would read as another number.
    r"|(?<![\d,.])[\d,.]+…?(?=\n\[(?:Cut:|The rest was cut))"
)


@dataclass(frozen=True, slots=True)
class Shown:
    """`total` is the length of the whole table, where a cut preview stated it."""

    prose: str
    rows: list[list[str]] = field(default_factory=list)
    is_table: bool = False
    is_cut: bool = False
    total: int | None = None


def shown_by(step: Step) -> Shown:
    result = step.result
    text = step.text.replace("\n> ", "\n") if result.outside else step.text
    if result.truncated or "(cut from" in text or "<blob" in text:
        text = _NOTICE.sub("", text)
    if not result.columns:
        return Shown(text)
    if len(result.columns) == len(result.rows) == 1 and not re.search(r"[\n{]", text):
        return Shown("", [[text]])
    lines = text.split("\n")
    if (start := _start_of_table(lines, result.columns)) is None:
        return _as_records(step, text)
    rows = []
    for line in lines[start : start + len(result.rows)]:
        cells = line.split(" | ")
        if len(cells) != len(result.columns) or line.startswith(("[The rest was cut", "(Cut")):
            break
        rows.append(cells)
    rest = "\n".join(lines[: start - 1] + lines[start + len(rows) :])
    cut = _CUT_ROWS.search(rest)
    total = int(cut[1].replace(",", "")) if cut and cut[1] else None
    return Shown(
        _CUT_ROWS.sub("", rest), rows, True, bool(cut) or len(rows) < len(result.rows), total
    )


def _start_of_table(lines: list[str], columns: list[str]) -> int | None:
    try:
        header = _NOTICE.sub("", preview(columns, [], 1).text.partition("\n")[0])
    except ToolError:
        return None
    return lines.index(header) + 1 if header in lines else None


def _as_records(step: Step, text: str) -> Shown:
    """A function's list of dicts is shown as JSON."""
    if step.result.truncated or "[{" not in text:
        return Shown(text)
    rows = [[spelt(cell) for cell in row] for row in step.result.rows]
    digits = (cell for row in step.result.rows for cell in row if isinstance(cell, int | float))
    return Shown("", rows, True) if all(jsontext.dumps(d) in text for d in digits) else Shown(text)
