"""Turns the server's errors, and its warnings of a cut result, into ones that say what to do."""

import re

from deskhand.core.errors import ToolError
from deskhand.tools.database import errors
from deskhand.tools.database.dialect import Dialect
from deskhand.tools.database.engines.mysql.connection import MAX_RECURSION, Connection, TooLarge

_TIMED_OUT = {1969, 3024}
_LOST = {0, 1053, 1927, 2006, 2013, 4031}
_VALUE_CUT = {1260, 1301}
_RECURSION_CUT = {1931, 3636}
_UNKNOWN = {
    1054: (errors.UnknownColumn, r"column '(?:.*\.)?(.+?)' in "),
    1142: (errors.UnknownTable, r"for table (.+)"),
    1146: (errors.UnknownTable, r"Table '(.+)' doesn"),
    1305: (errors.UnknownFunction, r"FUNCTION (?:.*\.)?(.+) does not"),
    1370: (errors.UnknownFunction, r"routine '(?:.*\.)?(.+)'"),
}
_ADVICE = {
    1046: "Write each table as database.table.",
    1052: "Put its table's name or alias before it.",
}


def translate(code: object, message: str, dialect: Dialect) -> Exception:
    if code in _TIMED_OUT:
        return TimeoutError()
    if code in _LOST:
        return errors.Unavailable(f"The connection to {dialect.title} was lost. Try again.")
    if cut := _cut(code):
        return cut
    if isinstance(code, int) and code in _UNKNOWN:
        unknown, pattern = _UNKNOWN[code]
        if found := re.search(pattern, message):
            return unknown(re.sub("['`]", "", found[1]).removeprefix(f"{dialect.default_schema}."))
    message = re.sub(r"; check the manual .*? to use", "", message)
    advice = _ADVICE.get(code if isinstance(code, int) else 0, "Correct the SQL and call again.")
    return ToolError(f"{dialect.title}: {message}. {advice}")


def refuse_cut_result(connection: Connection) -> None:
    """Past its limits the server gives NULL, a shortened text or fewer rows, and only warns."""
    for _, code, _ in connection.fetch("SHOW WARNINGS") if connection.has_warnings else ():
        if cut := _cut(code):
            raise cut


def _cut(code: object) -> ToolError | None:
    if code in _RECURSION_CUT:
        return ToolError(f"The recursion went past {MAX_RECURSION:,} steps. Give it an end.")
    return TooLarge() if code in _VALUE_CUT else None
