"""Chooses how to read a step's arguments: as SQL, Python, arithmetic or plain values."""

from deskhand.core.evidence.flow import Call, of_arguments, of_arithmetic
from deskhand.core.results import Step


def call_of(step: Step, language: str) -> Call:
    """`language` is what its tool takes code in, if that is known."""
    arguments, columns = step.arguments, step.result.columns
    if isinstance(sql := arguments.get("sql"), str):
        from deskhand.core.evidence.sql_flow import of_sql

        parameters = arguments.get("parameters")
        return of_sql(sql, parameters if isinstance(parameters, list) else [], columns)
    if step.tool == "python_executor" or language == "python":
        from deskhand.core.evidence.python_flow import of_python

        return of_python("\n".join(v for v in arguments.values() if isinstance(v, str)))
    if "expression" in arguments:
        return of_arithmetic(str(arguments["expression"]))
    return of_arguments(arguments, len(columns))
