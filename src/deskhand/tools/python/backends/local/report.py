"""Makes an Outcome of what a child left. Its code could have forged any of it."""

import json
import signal
from pathlib import Path

import pydantic

from deskhand.core.errors import ToolError
from deskhand.core.jsontext import encodable
from deskhand.tools.fonts import MISSING_FONT
from deskhand.tools.python.backends.base import Job, Outcome
from deskhand.tools.python.backends.local import folders, limits, wire

_HEADER_BYTES = 4 << 20
UNREADABLE = "The code's result couldn't be read. Print it, or return a plainer table."


class Reply:
    """A line of JSON, then the buffers of a table if there is one."""

    def __init__(self) -> None:
        self.size = 0
        self.header = bytearray()
        self.body = bytearray()

    def has_header(self) -> bool:
        return self.header.endswith(b"\n")

    def add(self, data: bytes) -> None:
        self.size += len(data)
        if not self.has_header() and len(self.header) < _HEADER_BYTES:
            start, newline, data = data.partition(b"\n")
            self.header += start + newline
        self.body += data


class _Header(pydantic.BaseModel):
    value: str | None = None
    error: str | None = None
    columns: list[object] | None = None
    lacks_glyphs: bool = False
    too_many_figures: bool = False


def read_outcome(
    job: Job, output: str, reply: Reply, folder: int, cap: str | None, status: int | None
) -> Outcome:
    header, table = _Header(error=cap or _death(status)), None
    if reply.size and header.error is None:
        try:
            header = _Header.model_validate(json.loads(reply.header))
            table = wire.unpack(header.columns, reply.body) if header.columns else None
        except ToolError as error:
            header = _Header(error=str(error))
        except (ValueError, RecursionError):
            header = _Header(error=UNREADABLE)
    files: list[Path] = []
    notes: list[str] = []
    # Code that was stopped, or that filled the disk, may have left its files half written.
    if cap is None and status == 0 and limits.DISK not in (header.error or ""):
        files = folders.collect(folder, job.new_folder, notes.append)
    if header.lacks_glyphs:
        notes.append(MISSING_FONT)
    if header.too_many_figures:
        notes.append(f"Only the first {limits.FIGURES} figures that weren't saved were kept.")
    return Outcome(
        output=output,
        value=_bounded(header.value),
        table=table,
        error=_bounded(header.error),
        files=files,
        notes=notes,
    )


def _bounded(text: str | None) -> str | None:
    if text is not None and len(text) > limits.VALUE_CHARACTERS:
        text = (
            f"{text[: limits.VALUE_CHARACTERS]}... [cut at {limits.VALUE_CHARACTERS:,} characters]"
        )
    return text and encodable(text)


def _death(status: int | None) -> str | None:
    if status is None:
        return "The sandbox stopped while the code ran. Run it again."
    if status < 0:
        return (
            f"The code crashed ({signal.strsignal(-status)}). "
            "It may have run out of memory, or recursed too deeply."
        )
    return f"The code exited with status {status}." if status else None
