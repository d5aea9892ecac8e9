"""Asks the cases that a journal lacks, and records each as it ends."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from deskhand.apps.evaluate import queries
from deskhand.apps.evaluate.cases import Case
from deskhand.apps.evaluate.grading import Verdict
from deskhand.apps.evaluate.journal import Journal
from deskhand.apps.evaluate.records import Record, Reply
from deskhand.core.errors import ContextExceeded, DeskhandError, ModelError, SetupError
from deskhand.core.results import RunResult
from deskhand.core.secrets import one_line

Answerer = Callable[[Case], Awaitable[Reply | RunResult]]
Judge = Callable[[Case, Reply], Awaitable[Verdict]]

_HOPELESS_STATUSES = (401, 402, 403, 404, 405, 407)
# Some providers say these with a 400 or a 429.
_HOPELESS_WORDS = ("out of credit", "key was refused", "needs a key")
_MOST_FAILURES_IN_A_ROW = 5


async def run_cases(
    cases: Sequence[Case],
    answer: Answerer,
    journal: Journal,
    *,
    judge: Judge = queries.judge,
    jobs: int = 1,
    on_record: Callable[[Record], None] = lambda _: None,
) -> list[Record]:
    """A record for each case, in order. Cases with `sql` need a `judge` that has their database.

    Raises what no later case could escape, such as a refused key. What had ended is kept.
    """
    waiting = [case for case in cases if not journal.is_done(case)]
    # Earlier errors come last, or a few hopeless cases could stop every resumed run.
    queue = iter(sorted(waiting, key=lambda case: journal.latest(case) is not None))
    failures = 0

    async def work() -> None:
        nonlocal failures
        for case in queue:
            started = time.monotonic()
            try:
                given = await answer(case)
            except Exception as error:
                if _is_hopeless(error):
                    raise
                reply, seconds = Reply(""), time.monotonic() - started
                kind = "" if isinstance(error, DeskhandError) else f"{type(error).__name__}: "
                verdict = Verdict("error", one_line(f"{kind}{error}", 600))
                failures += isinstance(error, ModelError) and not isinstance(error, ContextExceeded)
            else:
                failures, seconds = 0, time.monotonic() - started
                reply = Reply.of(given) if isinstance(given, RunResult) else given
                verdict = await judge(case, reply)
            journal.add(record := Record.of(case, reply, verdict, seconds))
            on_record(record)
            if failures >= _MOST_FAILURES_IN_A_ROW:
                raise ModelError(f"The model failed on {failures} cases in a row. {verdict.reason}")

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(jobs, len(waiting))):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [record for case in cases if (record := journal.latest(case))]


def _is_hopeless(error: Exception) -> bool:
    if isinstance(error, ModelError):
        return error.status in _HOPELESS_STATUSES or any(w in str(error) for w in _HOPELESS_WORDS)
    return isinstance(error, SetupError)
