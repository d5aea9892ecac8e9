"""Rows under a header: CSV and workbooks. The header is the first row with the needed names."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from simplejson import RawJSON

from deskhand.apps.batch.files.columns import ID, Row, listed, places_of
from deskhand.apps.batch.files.template import Template
from deskhand.core.cells import spelt
from deskhand.core.errors import SetupError
from deskhand.tools.database.engines.files import words
from deskhand.tools.database.engines.files.readers import Cell, Sheet, delimited, read_sheets

_HEAD_ROWS = 30
_LINE_END = re.compile(r"\r\n?|\n")

_Numbered = tuple[int, list[Cell]]


@dataclass(frozen=True, slots=True)
class _Grid:
    """`names` is the header. Where `places` is None, it is only the row most like one."""

    sheet: Sheet
    names: list[str]
    places: Mapping[str, int] | None
    above: list[int]
    body: Iterator[_Numbered]


def rows_of_grid(
    path: Path, template: Template, sheet: str | None, tell: Callable[[str], None]
) -> Iterator[Row]:
    sheets = read_sheets(path)
    if len(sheets) == 1 and sheets[0].delimiter:
        grid = _text_grid(path, template)
    else:
        grid = _chosen_sheet(path, sheets, template, sheet, tell)
    if grid.places is None:
        missing = [name for name in template.columns if not _has(name, grid.names)]
        raise SetupError(
            f"{path} has no column {listed(missing)}, only {listed(grid.names)}. {template.advice}"
        )
    if grid.above:
        tell(f"Took {words.rows(grid.above)} of {path.name}, above the header, as a title.")
    head = list(itertools.islice(grid.body, _HEAD_ROWS))
    # Some programs end each row with a delimiter, but not the header.
    width = max(len(grid.names), min((len(row) for _, row in head), default=0))
    unit = "line" if grid.sheet.delimiter else "row"
    for number, row in itertools.chain(head, grid.body):
        is_split = len(row) > width or any(map(_text, row[len(grid.names) :]))
        yield f"{unit} {number}", _split(grid) if is_split else _cells(row, grid.places, template)
    for caveat in grid.sheet.caveats:
        tell(caveat)


def _text_grid(path: Path, template: Template) -> _Grid:
    """Questions hold commas, bars and tabs, which mislead a guess. The header doesn't."""

    def parted_by(delimiter: str) -> _Grid:
        rows = delimited.rows_of(path, delimiter, False, lambda _: None, keeps_spaces=True)
        return _grid(path, Sheet("", rows, delimiter=delimiter), template)

    def fitting() -> Iterator[_Grid]:
        for delimiter in [*delimited.DELIMITERS, delimited.NO_DELIMITER]:
            with suppress(SetupError):  # with the wrong delimiter, quotes don't pair up
                if (other := parted_by(delimiter)).places is not None:
                    yield other

    [guessed] = delimited.read(path, lambda _: None, keeps_spaces=True)
    try:
        grid = _grid(path, guessed, template)
    except SetupError:
        if (found := next(fitting(), None)) is None:
            raise
        grid = found
    if grid.places is None:
        grid = next(fitting(), grid)
    if grid.places is not None and len(grid.names) == 1:
        return parted_by(delimited.NO_DELIMITER)
    return grid


def _chosen_sheet(
    path: Path,
    sheets: list[Sheet],
    template: Template,
    wanted: str | None,
    tell: Callable[[str], None],
) -> _Grid:
    named = [s for s in sheets if wanted is None or s.name.casefold() == wanted.casefold()]
    if not named:
        names = listed([sheet.name for sheet in sheets])
        raise SetupError(f"{path} has no sheet {listed([wanted or ''])}, only {names}.")
    grids = [_grid(path, sheet, template) for sheet in named]
    fitting = [grid for grid in grids if grid.places is not None]
    if fitting[1:]:
        names = listed([grid.sheet.name for grid in fitting])
        raise SetupError(f"{path} has rows to ask in {names}. Choose one with --sheet.")
    if fitting and (others := [g.sheet.name for g in grids if g.names and g.places is None]):
        tell(f"Reading the sheet {listed([fitting[0].sheet.name])}, and not {listed(others)}.")
    return fitting[0] if fitting else max(grids, key=lambda grid: _likeness(grid.names, template))


def _grid(path: Path, sheet: Sheet, template: Template) -> _Grid:
    rows, passed = _numbered(sheet), dict[int, list[str]]()
    for number, row in itertools.islice(rows, _HEAD_ROWS):
        names = ["" if cell is None else spelt(cell) for cell in row]
        if all(_has(name, names) for name in template.columns):
            try:
                places = places_of([ID, *template.columns], names)
            except ValueError as error:
                raise SetupError(f"The header of {path} is unclear. {error}") from error
            return _Grid(sheet, names, places, list(passed), rows)
        passed[number] = names
    nearest = max(passed.values(), key=lambda names: _likeness(names, template), default=[])
    return _Grid(sheet, nearest, None, [], rows)


def _numbered(sheet: Sheet) -> Iterator[_Numbered]:
    """The rows that hold anything, each with the line that it starts on, as an editor counts."""
    number = 1
    for row in sheet.rows:
        if any(map(_text, row)):
            yield number, row
        number += 1
        if sheet.delimiter:
            number += len(_LINE_END.findall(" ".join(map(str, row))))


def _cells(
    row: list[Cell], places: Mapping[str, int], template: Template
) -> Mapping[str, object] | ValueError:
    if missing := [name for name in template.columns if places[name] >= len(row)]:
        return ValueError(
            f"It ends before {listed(missing)}. Add the cell, or put quotes round text that "
            "takes several lines."
        )
    cells: dict[str, object] = {}
    for name, place in places.items():
        cell = cells[name] = row[place] if place < len(row) else None
        if isinstance(cell, Decimal):
            cells[name] = RawJSON(spelt(cell)) if name == ID else spelt(cell)
    return cells


def _split(grid: _Grid) -> ValueError:
    return ValueError(
        f"It has more cells than the header. Put quotes round text with {grid.sheet.delimiter!r}."
    )


def _likeness(names: list[str], template: Template) -> tuple[int, int]:
    known = sum(_has(name, names) for name in [ID, *template.columns])
    return known, sum(bool(name.strip()) for name in names)


def _has(name: str, names: list[str]) -> bool:
    try:
        return bool(places_of([name], names))
    except ValueError:
        return True


def _text(cell: Cell) -> str:
    return "" if cell is None else str(cell).strip()
