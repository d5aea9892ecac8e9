"""Styles an answer's Markdown where it stands. A renderer would eat the stars of `2*3*4`."""

import re

from rich.cells import cell_len
from rich.text import Text

from deskhand.apps.cli.display.terminal import code, plain
from deskhand.apps.cli.inert import inert
from deskhand.core.figures import MARKS

_FENCE = re.compile(r"^( *```+ *[\w+#-]* *)$", re.MULTILINE)
_TABLE = re.compile(r"(?:^\|.*\| *(?:\n|\Z)){2,}", re.MULTILINE)
_RULE = re.compile(r":?-+:?")
_MARK = "|".join(map(re.escape, MARKS))
_NUMBER = re.compile(rf"[-+$¥€£]?\d[\d,.]*%?(?:{_MARK})?")
# Each group's name is the style that it gets.
_STYLES = (
    r"(?m)^(?P<bold>#{1,6} .*)",
    r"(?<![A-Za-z0-9*)])(?P<bold>\*\*[^\s*][^*\n]*\*\*)",
    r"(?P<cyan>`[^`\n]+`)",
)


def styled_answer(answer: str, width: int) -> Text:
    styled, language = Text(), None
    for index, part in enumerate(_FENCE.split(inert(answer))):
        if index % 2:
            styled.append(part, "dim")
            language = part.strip("` ") if language is None else None
        elif language is None:
            styled.append(_prose(part, width))
        else:
            styled.append(code(part, language))
    styled.highlight_regex(rf"[-+$¥€£\d,.%]{{0,40}}(?:{_MARK})", "bold yellow")
    return styled


def _prose(source: str, width: int) -> Text:
    text = plain(_TABLE.sub(lambda table: _lined_up(table[0], width), source))
    for pattern in _STYLES:
        text.highlight_regex(pattern)
    return text


def _lined_up(table: str, width: int) -> str:
    """Pad a Markdown table's cells, if it is regular and then still fits."""
    lines = table.removesuffix("\n").split("\n")
    rows = [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]
    if len(set(map(len, rows))) > 1 or not all(map(_RULE.fullmatch, rows[1])) or not rows[1]:
        return table
    columns = [_padded(cells) for cells in zip(*rows, strict=True)]
    lines = [f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True)]
    if cell_len(lines[0]) > width:
        return table
    return "\n".join(lines) + ("\n" if table.endswith("\n") else "")


def _padded(cells: tuple[str, ...]) -> list[str]:
    width, is_numeric = max(map(cell_len, cells)), all(map(_NUMBER.fullmatch, cells[2:]))
    gaps = [" " * (width - cell_len(cell)) for cell in cells]
    padded = [g + c if is_numeric else c + g for c, g in zip(cells, gaps, strict=True)]
    padded[1] = cells[1].replace("-", "-" * (len(gaps[1]) + 1), 1)
    return padded
