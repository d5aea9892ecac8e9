"""Chooses each column's type from all of its cells. No cell is lost, and none is guessed at."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from duckdb import DuckDBPyConnection

from deskhand.tools.database.engines.files import date_columns, number_columns, words
from deskhand.tools.database.engines.files.options import FileOptions
from deskhand.tools.database.engines.files.profile import Profile, Typed, Undecided
from deskhand.tools.database.engines.files.shapes import STORED, Shape, as_written, has_shape

#: The share of a column's cells that must fit a type for it to have that type.
_MOST = 2 / 3


class Chooser:
    """For one sheet, whose clear columns may settle its doubtful ones."""

    def __init__(
        self,
        db: DuckDBPyConnection,
        rows: str,
        columns: list[Profile],
        delimiter: str,
        options: FileOptions,
    ) -> None:
        self._db, self._rows, self._delimiter, self._options = db, rows, delimiter, options
        dated = [c for c in columns if _share(c.moments, c) >= _MOST]
        self._orders = {c.cell: date_columns.possible_orders(db, rows, c) for c in dated}
        self._order = _only(found[0] for found in self._orders.values() if len(found) == 1)
        amounts = [c for c in columns if _share(c.numbers, c) >= _MOST]
        amounts = [c for c in amounts if not words.names_a_code(c.name)]
        self._mark = options.decimal_mark or _only(
            mark for c in amounts for mark in number_columns.proven_marks(c)
        )
        if not self._mark and any(re.search("[一-鿿]", c.name) for c in columns):
            self._mark = "."

    def choose(self, column: Profile) -> Typed:
        try:
            typed, fitting = self._read(column)
            return self._with_misfits(column, typed, fitting)
        except Undecided as why:
            return Typed("VARCHAR", as_written(column.cell), caveat=str(why) or _spellings(column))

    def _read(self, column: Profile) -> tuple[Typed, list[Shape]]:
        db, rows = self._db, self._rows
        if _share(column.numbers, column) >= _MOST:
            if typed := date_columns.read_numbers(db, rows, column):
                return typed, list(column.numbers)
            mark, advice = self._mark, self._options.mark_advice
            typed, fitting = number_columns.read(db, rows, column, mark, self._delimiter, advice)
            return date_columns.doubt_numbers(db, rows, column, typed), fitting
        if column.cell in self._orders:
            orders = self._orders[column.cell]
            return date_columns.read(column, orders, self._options, self._order)
        if _share(column.truths, column) == 1:
            truth = f"CASE lower({column.cell}) WHEN 'true' THEN true WHEN 'false' THEN false END"
            return Typed("BOOLEAN", truth), column.truths
        if _share(column.numbers, column) >= 1 / 3 and not words.names_a_code(column.name):
            raise Undecided("Kept as text: it mixes numbers and words, so it sorts as text.")
        raise Undecided

    def _with_misfits(self, column: Profile, typed: Typed, fitting: list[Shape]) -> Typed:
        caveats = [typed.caveat]
        if marked := [shape for shape in column.missing if shape.text != STORED]:
            where = words.rows([shape.first_row for shape in marked], _count(marked))
            caveats.append(f"NULL stands for a mark such as N/A or an error in {where}.")
        odd = ""
        # A date can have the right shape and still not exist.
        if column.moments or len(fitting) < len(column.present()):
            odd = f"{column.cell} IS NOT NULL AND ({typed.sql}) IS NULL"
            if column.missing:
                odd += f" AND NOT {has_shape(column.cell, column.missing)}"
            query = f"SELECT count(*), min(n, 3) FROM {self._rows} WHERE {odd}"
            count, first = self._db.execute(query).fetchall()[0]
            if count > _count(column.present()) * (1 - _MOST) + 1e-9 or (
                count and typed.type == "TIME"  # durations, such as 37:30
            ):
                raise Undecided
            if count:
                kind = "a number" if _share(column.numbers, column) >= _MOST else "a date"
                caveats.append(f"NULL stands for what isn't {kind} in {words.rows(first, count)}.")
            odd = odd if count else ""
        return replace(typed, caveat=" ".join(filter(None, caveats)), odd=odd)


def _spellings(column: Profile) -> str:
    """Warns of labels such as Paris and PARIS. Which is right, if either, is the user's to say."""
    labels = set(column.sample) - {""}
    composed = {unicodedata.normalize("NFC", label) for label in labels}
    folded = {unicodedata.normalize("NFKC", label).casefold().rstrip(".。") for label in labels}
    if len(folded) < len(composed) <= 100:
        return "Some values differ only in letter case, width or a final period, and count apart."
    return ""


def _count(shapes: Iterable[Shape]) -> int:
    return sum(shape.count for shape in shapes)


def _share(shapes: Iterable[Shape], column: Profile) -> float:
    return _count(shapes) / max(_count(column.present()), 1)


def _only(values: Iterable[str]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
