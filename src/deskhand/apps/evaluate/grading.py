"""Gives any agent's answer its outcome, with no model call."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from deskhand.apps.evaluate import agreement, calls, refusals
from deskhand.apps.evaluate.cases import Case
from deskhand.apps.evaluate.statements import Statement
from deskhand.apps.evaluate.tables import Gold, Rows, difference
from deskhand.apps.evaluate.values import value_of
from deskhand.core.evidence.reading import Amount, read
from deskhand.core.results import Step

Outcome = Literal["right", "wrong", "declined", "error"]

_JOINS_TEXT = re.compile(r"\|\||concat", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Verdict:
    outcome: Outcome
    reason: str = ""


def grade(
    case: Case,
    answer: str,
    steps: Sequence[Step] = (),
    *,
    gold: Sequence[Gold] = (),
    tables: Mapping[str, Rows] | None = None,
    unchecked: Sequence[str] = (),
    stop_reason: str = "answered",
) -> Verdict:
    """Every check that the case has must pass.

    Args:
        gold: The results of `case.sql`. `queries.judge` gets these and `tables` for you.
        tables: Whole results by step id, for steps that hold only a preview or text.
        unchecked: The figures that the agent itself marked as doubtful.
    """
    if case.sql and not gold:
        raise ValueError("A case with `sql` needs its `gold` results.")
    whole = {
        s.id: s.result.rows for s in steps if s.ok and s.result.columns and not s.result.truncated
    }
    statement = Statement(answer, case.question, _texts(steps))
    fault = "" if case.calls is None else calls.fault(case.calls, steps)
    if case.unanswerable:
        fault = fault or _unanswerable_fault(statement)
    if case.expected:
        fault = fault or statement.fault([[*map(value_of, each)] for each in case.expected])
    if case.sql:
        fault = fault or _sql_fault(statement, gold, {**whole, **(tables or {})}, steps)
    if not fault:
        return Verdict("right")
    if stop_reason != "answered":
        return Verdict("declined", f"It stopped early: {stop_reason}. {fault}")
    if unchecked:
        return Verdict("declined", f"It marked {', '.join(unchecked[:5])} as unchecked. {fault}")
    if not answer.strip() and not (steps and case.calls is not None):
        return Verdict("declined", f"It gave no answer. {fault}")
    if _declines(statement):
        return Verdict("declined", f"It said that it couldn't. {fault}")
    return Verdict("wrong", fault)


def _declines(statement: Statement) -> bool:
    """A caveat beside a figure doesn't take the figure back."""
    rest = [sentence for sentence in statement.sentences if not refusals.gives_up(sentence.text)]
    return refusals.refuses(statement.text) and not statement.own_amounts(rest)


def _unanswerable_fault(statement: Statement) -> str:
    if claims := statement.own_amounts():
        figure = statement.spelling(claims[0])
        return f"The data can't tell, yet the answer states {figure}."
    if not refusals.says_the_data_lacks_it(statement.text):
        return "The answer doesn't say that the data can't tell."
    return ""


def _sql_fault(
    statement: Statement, gold: Sequence[Gold], tables: Mapping[str, Rows], steps: Sequence[Step]
) -> str:
    fault, contradicted = "No query gave a result.", ""
    for step in (step for step in steps if step.id in tables):
        for each in reversed(gold):
            if differs := difference(each, tables[step.id]):
                fault = f"Against the gold result, {step.id} {differs}."
            elif said := agreement.contradiction(statement, each, tables[step.id], steps):
                contradicted = f"{step.id} is right, but the answer isn't. {said}"
            else:
                return ""
    worked = [s.text for s in steps if s.ok and s.id not in tables and not s.result.columns]
    if tables and any(_was_worked_out(statement, each, worked) for each in gold):
        return ""
    return contradicted or fault


def _was_worked_out(statement: Statement, gold: Gold, texts: Sequence[str]) -> bool:
    """A lone figure may come from a query and then a calculation."""
    if len(gold.rows) != 1 or len(gold.rows[0]) != 1:
        return False
    value = value_of(gold.rows[0][0])
    figures = (t[a.start : a.end] for t in texts for a in read(t) if isinstance(a, Amount))
    spellings = (spelling for figure in figures for spelling in (figure, f"{figure}%"))
    return not statement.fault([[value]]) and any(
        not Statement(spelling, "").fault([[value]]) for spelling in spellings
    )


def _texts(steps: Sequence[Step]) -> Iterator[list[str]]:
    for step in steps:
        # A name that a query joined from its parts isn't another thing than those parts.
        if not _JOINS_TEXT.search(str(step.arguments)):
            for column in zip(*step.result.rows, strict=False):
                yield [cell for cell in column if isinstance(cell, str)]
