"""Checks every row of a batch's input, and keeps the questions on disk while it runs."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from simplejson import RawJSON

from deskhand.apps.batch.files.columns import ID, Row
from deskhand.apps.batch.files.grids import rows_of_grid
from deskhand.apps.batch.files.records import EXAMPLE, rows_of_items, rows_of_lines
from deskhand.apps.batch.files.template import Template, text_of
from deskhand.apps.batch.rows import Job
from deskhand.core import jsontext
from deskhand.core.errors import SetupError
from deskhand.core.secrets import one_line
from deskhand.tools.database.engines.files import READERS
from deskhand.tools.database.engines.files.readers import reader_for

#: A file, or the rows themselves: questions, or dicts of cells.
Source = str | os.PathLike[str] | Iterable[str | Mapping[str, object]]

MAX_ROWS = 1_000_000
MAX_QUESTION_CHARS = 1_000_000
MAX_ID_CHARS = 1000

_FAULTS_TOLD = 100


class BadRows(SetupError):
    """`faults` has a line for each of the first hundred, with its place."""

    def __init__(self, source: str, faults: Sequence[str], count: int) -> None:
        more = [f"And {count - len(faults):,} more."] if count > len(faults) else []
        self.faults = [*faults, *more]
        self.heading = f"{source} has {count:,} bad row{'s' * (count > 1)}. Nothing was asked."
        super().__init__(" ".join([self.heading, *self.faults]))


class Jobs:
    """The input as it was when it was checked, so an edit can't reach a batch that is running.

    Use it in `with`. It can be read many times. Raises BadRows, or another SetupError.
    """

    def __init__(
        self,
        source: Source,
        template: str | None = None,
        sheet: str | None = None,
        tell: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        self._count = 0
        pattern = Template(template)
        if isinstance(source, str | os.PathLike):
            rows = _rows_of_file(Path(source).expanduser(), pattern, sheet, tell)
        elif isinstance(source, Mapping) or hasattr(source, "columns"):
            raise SetupError('Pass a list of rows. For a data frame: frame.to_dict("records").')
        else:
            rows = rows_of_items(source, pattern)
        # It has no name, so not even kill -9 leaves it behind.
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._take(rows, pattern)
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Job]:
        return (job for job, _ in self.with_written_ids())

    def with_written_ids(self) -> Iterator[tuple[Job, str | RawJSON]]:
        """Each job, and its id as the input had it: text, or a number."""
        position = 0
        for _ in range(self._count):
            self._spool.seek(position)
            line = self._spool.readline()
            position += len(line)
            place, id, question, is_number = json.loads(line)
            yield Job(place, id, question), RawJSON(id) if is_number else id

    def _take(self, rows: Iterable[Row], template: Template) -> None:
        name = str(self.path or "The input")
        first_places: dict[bytes, str] = {}
        faults: list[str] = []
        bad = 0
        for place, cells in rows:
            self._count += 1
            if self._count > MAX_ROWS:
                raise SetupError(f"{name} has over {MAX_ROWS:,} rows. Split it.")
            try:
                if isinstance(cells, ValueError):
                    raise cells
                id, is_number = _id(cells.get(ID), self._count, place, first_places)
                self._keep([place, id, _question(cells, template), is_number])
            except SetupError:
                raise
            except ValueError as error:
                bad += 1
                if bad <= _FAULTS_TOLD:
                    faults.append(one_line(f"{place}: {error}", 600))
        if faults:
            raise BadRows(name, faults, bad)
        if not self._count:
            raise SetupError(f"{name} has no rows. In JSON Lines, a row is: {EXAMPLE}")

    def _keep(self, record: list[object]) -> None:
        try:
            self._spool.write(jsontext.dumps(record).encode() + b"\n")
            self._spool.flush()
        except OSError as error:
            folder = tempfile.gettempdir()
            raise SetupError(f"Can't write in {folder}: {error.strerror}. Set TMPDIR.") from error

    def close(self) -> None:
        self._spool.raw.close()  # what a full disk left in the buffer isn't wanted

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _rows_of_file(
    path: Path, template: Template, sheet: str | None, tell: Callable[[str], None]
) -> Iterator[Row]:
    if READERS.get(path.suffix.lower(), "parquet") == "parquet":
        raise SetupError(
            f"{path} isn't named as JSON Lines, CSV or a workbook: .jsonl, .csv, .xlsx."
        )
    reader = reader_for(path)
    if sheet is not None and reader != "workbook":
        raise SetupError(f"{path} isn't a workbook. Leave out --sheet.")
    if reader == "records":
        return rows_of_lines(path, template)
    return rows_of_grid(path, template, sheet, tell)


def _id(cell: object, number: int, place: str, first_places: dict[bytes, str]) -> tuple[str, bool]:
    """The row's id, and whether it is a number. A row with none gets its number among the rows."""
    if not isinstance(cell, str | RawJSON | None):
        raise ValueError("Its `id` is neither text nor a number.")
    is_given = bool(text_of(cell).strip())
    id = text_of(cell) if is_given else str(number)
    if len(id) > MAX_ID_CHARS:
        raise ValueError(f"Its `id` has over {MAX_ID_CHARS:,} characters.")
    key = hashlib.blake2b(id.encode(), digest_size=16).digest()
    mine = place if is_given else f"{place}, which has no id and so takes its number"
    if (first := first_places.setdefault(key, mine)) != mine:
        whose = f"Its id {id[:80]!r}" if is_given else f"It has no id, and its number {id}"
        raise ValueError(f"{whose} repeats {first}. Give each row its own `id`.")
    return id, not is_given or (isinstance(cell, RawJSON) and id[-1].isdigit())


def _question(cells: Mapping[str, object], template: Template) -> str:
    try:
        question = template.fill(cells)
    except RecursionError:
        raise ValueError("It is nested too deeply.") from None
    if len(question) > MAX_QUESTION_CHARS:
        raise ValueError(f"Its question has over {MAX_QUESTION_CHARS:,} characters.")
    return question
