"""Writes the answers, whole or not at all, without holding them in memory."""

import itertools
import mmap
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from simplejson import RawJSON

from deskhand.apps.batch.files import earlier
from deskhand.apps.batch.files.template import text_of
from deskhand.apps.batch.jobs import Jobs
from deskhand.apps.batch.rows import Outcome
from deskhand.apps.export import formats
from deskhand.apps.export.atomic import check_target, new_file
from deskhand.core import jsontext
from deskhand.core.errors import SetupError, StoreError

_LINES = (".jsonl", ".ndjson")
_PAGE_ROWS = 200
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}")
_CUT = " [cut: too long for a cell]"


def check_out(path: Path, in_use: Iterable[Path] = ()) -> None:
    """Refuse now what could only fail, or destroy something, once the money is spent."""
    formats.suffix_of(path, (*_LINES, *formats.TABLES))
    check_target(path, overwrite=True)
    if any(is_same_file(path, other) for other in in_use):
        raise SetupError(f"{path} is one of this batch's inputs. Choose another --out.")
    earlier.check(path)
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise SetupError(f"Can't write {path}: {error.strerror}.") from error


def is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except (OSError, ValueError):
        return one.absolute() == other.absolute()


def write_out(
    path: Path, jobs: Jobs, outcomes: Iterable[Outcome], tell: Callable[[str], None]
) -> None:
    suffix, records, notes = path.suffix.lower(), _records(jobs, outcomes), []
    with earlier.kept(path, tell), new_file(path, overwrite=True) as file:
        if suffix in _LINES:
            file.writelines(jsontext.dumps(record).encode() + b"\n" for record in records)
        else:
            notes = _write_table(file, path, jobs, records)
    for note in notes:
        tell(note)


def tidy(cost: float | None) -> float | None:
    """Less the binary noise that sums leave."""
    return None if cost is None else round(float(cost), 10)


def _records(jobs: Jobs, outcomes: Iterable[Outcome]) -> Iterator[dict[str, Any]]:
    for written, outcome in itertools.zip_longest(jobs.with_written_ids(), outcomes):
        if written is None or outcome is None or written[0].id != outcome.id:
            raise StoreError("The queue now holds other rows: another command restarted the batch.")
        job, id = written
        yield {
            "id": id,
            "question": job.question,
            "answer": outcome.answer,
            "unchecked": outcome.unchecked,
            "stop_reason": outcome.stop_reason,
            "cost": tidy(outcome.cost),
            "tokens": outcome.usage.total_tokens,
            "error": outcome.error or None,
            "files": outcome.files,
        }


def _write_table(
    file: BinaryIO, path: Path, jobs: Jobs, records: Iterator[dict[str, Any]]
) -> list[str]:
    """The writers take an Arrow table. This one lies in a file with no name."""
    import pyarrow as pa

    suffix, cut = path.suffix.lower(), 0
    is_numbered = all(
        isinstance(id, RawJSON) and _WHOLE_NUMBER.fullmatch(job.id)
        for job, id in jobs.with_written_ids()
    )
    numbers = {"cost": pa.float64(), "tokens": pa.int64()}
    numbers |= {"id": pa.int64()} if is_numbered else {}
    schema = pa.schema({name: numbers.get(name, pa.string()) for name in earlier.COLUMNS})

    def cells_of(record: dict[str, Any]) -> dict[str, Any]:
        nonlocal cut
        record["id"] = (int if is_numbered else str)(text_of(record["id"]))
        for name, cell in record.items():
            if isinstance(cell, str | list):
                text = jsontext.encodable(cell if isinstance(cell, str) else "; ".join(cell))
                fitted = _fitted(text) if suffix == ".xlsx" else text
                record[name], cut = fitted or None, cut + (fitted != text)
        return record

    with tempfile.TemporaryFile(dir=path.parent) as scratch:
        with pa.ipc.new_stream(scratch, schema) as stream:
            while page := list(map(cells_of, itertools.islice(records, _PAGE_ROWS))):
                stream.write_batch(pa.RecordBatch.from_pylist(page, schema))
        scratch.flush()
        mapped = mmap.mmap(scratch.fileno(), 0, access=mmap.ACCESS_READ)
        table = pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()
        notes = formats.write_table(table, file, suffix, path.stem)
    cutting = (
        f"Text that is too long for a workbook was cut, and marked (cells: {cut:,}). To get it "
        "whole at no cost, run the batch again with --out NAME.jsonl and this batch's --queue."
    )
    return [*notes, *[cutting] * (cut > 0)]


def _fitted(text: str) -> str:
    """One long answer mustn't cost the whole file."""
    from deskhand.apps.export.workbook import MAX_CELL_CHARS

    units = text.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL_CHARS:
        return text
    return units[: 2 * (MAX_CELL_CHARS - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
