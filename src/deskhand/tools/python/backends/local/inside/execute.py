"""Runs code as a notebook cell, and says briefly why it failed."""

import ast
import errno
import io
import linecache
import socket
import textwrap
import traceback
from typing import Any

from deskhand.core.errors import ToolError
from deskhand.tools.python.backends.local import limits

FILENAME = "<code>"

_FRAMES = 5
_LINE_CHARACTERS = 200
_MESSAGE_CHARACTERS = 2000
_CONFINED = (
    "The sandbox has no network, can't start programs, and has no files but those that this "
    "call writes. Use plain file names such as 'out.csv'."
)
_HINTS = {
    errno.EFBIG: limits.DISK,
    errno.ENOSPC: limits.DISK,
    errno.EMFILE: limits.TOO_MANY_OPEN,
    **dict.fromkeys((errno.EPERM, errno.EACCES, errno.EROFS, errno.ENOENT), _CONFINED),
}


def run(code: str, names: dict[str, Any]) -> object:
    """Returns the value of the last expression."""
    linecache.cache[FILENAME] = (len(code), None, _lines(code), FILENAME)
    tree = ast.parse(code, FILENAME)
    last = ast.Expression(ast.Constant(None, lineno=1, col_offset=0))
    if tree.body and isinstance(statement := tree.body[-1], ast.Expr):
        last.body = statement.value
        tree.body.pop()
    statements = compile(tree, FILENAME, "exec", dont_inherit=True)
    expression = compile(last, FILENAME, "eval", dont_inherit=True)
    try:
        exec(statements, names)
        return eval(expression, names)
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise
        return None


def explain(error: BaseException, code: str, memory_mb: int) -> str:
    if isinstance(error, ToolError):
        return str(error)
    places = [
        (number, frame.f_code.co_name)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename == FILENAME
    ]
    message = "".join(traceback.format_exception_only(error)).strip()
    if isinstance(error, SyntaxError) and error.filename == FILENAME:
        places, message = [(error.lineno or 1, "<module>")], f"{type(error).__name__}: {error.msg}"
    places = list(dict.fromkeys(reversed(places)))[:_FRAMES][::-1]
    lines = _lines(code)
    report = ["Traceback (most recent call last):"] if places else []
    for number, function in places:
        report.append(f'  File "{FILENAME}", line {number}, in {function}')
        source = "".join(lines[number - 1 : number]).strip() if number else ""
        report.append(textwrap.indent(source[:_LINE_CHARACTERS], "    "))
    report += [message[:_MESSAGE_CHARACTERS], _hint(error, memory_mb) or ""]
    return "\n".join(filter(None, report))


def _lines(code: str) -> list[str]:
    """Split as Python does: `str.splitlines` also splits at form feeds and the like."""
    return io.StringIO(code, newline=None).readlines()


def _hint(error: BaseException, memory_mb: int) -> str | None:
    number = error.errno if isinstance(error, OSError) else None
    if isinstance(error, MemoryError) or number == errno.ENOMEM:
        return limits.memory_message(memory_mb)
    if isinstance(error, RuntimeError) and "can't start new thread" in str(error):
        return limits.TOO_MANY_THREADS
    if isinstance(getattr(error, "reason", error), socket.gaierror | PermissionError):
        return _CONFINED
    return _HINTS.get(number) if isinstance(number, int) else None
