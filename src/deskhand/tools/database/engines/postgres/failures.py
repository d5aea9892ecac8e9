"""Turns the driver's errors into ones that say what to try next."""

import re

import psycopg

from deskhand.core import secrets
from deskhand.core.errors import ToolError
from deskhand.core.escaping import printable
from deskhand.tools.database import errors
from deskhand.tools.database.engines.postgres import statement

_MISSING_TABLE = re.compile(r'relation "(.+)" does not exist', re.S)
_MISSING_COLUMN = re.compile(r'column "?(.+?)"? does not exist', re.S)
_NOT_A_QUERY = re.compile("multiple commands|data-modifying statement|INTO is not allowed")
_ADVICE = {
    "42702": "Put its table's name or alias before it.",
    "42501": "This account may not read that. Use the tables and columns shown.",
    "42P02": "Write ? for each placeholder, and give its value in `parameters`.",
    "08P01": "Write ? for each placeholder, and give its value in `parameters`.",
    "22012": "Divide by NULLIF(x, 0).",
    "40001": "Call again.",
}


def translate(error: psycopg.Error) -> Exception:
    state, message = error.sqlstate, error.diag.message_primary or str(error)
    if state == "57014" and "timeout" in message:
        return TimeoutError()
    if state == "55P03":
        return errors.Unavailable("A table is locked by other work. Try again when that has ended.")
    if state == "25006" or (state in ("42601", "0A000") and _NOT_A_QUERY.search(message)):
        return errors.NotAQuery()
    if state == "42P01" and (found := _MISSING_TABLE.fullmatch(message)):
        return errors.UnknownTable(found[1])
    if state == "42703" and (found := _MISSING_COLUMN.fullmatch(message)):
        return errors.UnknownColumn(found[1])
    if state == "22P02" and statement.TOO_LARGE in message:
        return ToolError(
            f"A value is too large: a row may hold {statement.MAX_ROW_BYTES // 10**6} MB. "
            "Leave out that column, or take a part of it with left() or substr()."
        )
    cause = printable(secrets.one_line(message)).rstrip(".")
    if not state or state.startswith("57"):
        return errors.Unavailable(f"PostgreSQL broke off the query: {cause}. Call again.")
    hint = printable(secrets.one_line(error.diag.message_hint or ""))
    advice = _ADVICE.get(state) or hint or "Correct the SQL and call again."
    return ToolError(f"PostgreSQL: {cause}. {advice}")
