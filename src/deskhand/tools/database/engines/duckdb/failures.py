"""Turns DuckDB's errors into ones that say what to do next."""

import re

import duckdb

from deskhand.core import secrets
from deskhand.core.errors import ToolError
from deskhand.core.escaping import printable
from deskhand.tools.database import errors
from deskhand.tools.database.engines.duckdb.values import TOO_LARGE

_UNKNOWN = {
    r'Table with name "?(.+?)"? does not exist': errors.UnknownTable,
    r'Referenced column "?(.+?)"? (?:was )?not found': errors.UnknownColumn,
    r'does not have a column named "(.+?)"': errors.UnknownColumn,
    r"Function with name (.+?) does not exist": errors.UnknownFunction,
}
# Its suggestions can name tables that aren't allowed.
_TRAILER = re.compile(r"\n\s*(?:LINE \d+:|Did you mean|Candidate (?:functions|macros))")
# It also spells out an enum's labels, which `samples=False` keeps from the model.
_ENUM = re.compile(r"ENUM\('(?:[^']|'')*'(?:, '(?:[^']|'')*')*\)")


def translate(error: Exception) -> Exception:
    message = _TRAILER.split(_ENUM.sub("ENUM", str(error)))[0]
    if isinstance(error, duckdb.InterruptException):
        return TimeoutError()
    if TOO_LARGE in message:
        return ToolError("A value is too large. Leave out that column, or ask for less.")
    if isinstance(error, duckdb.OutOfMemoryException | MemoryError):
        return ToolError("The query needs too much memory. Filter it, or select fewer columns.")
    if isinstance(error, duckdb.BinderException | duckdb.CatalogException):
        for pattern, unknown in _UNKNOWN.items():
            if found := re.search(pattern, message):
                return unknown(found[1])
    if "parameter" in message.lower():
        advice = "Give `parameters` one string, number or null for each ? in the SQL."
    else:
        advice = "Correct the SQL and call again."
    return ToolError(f"DuckDB: {printable(secrets.one_line(message)).rstrip('.')}. {advice}")
