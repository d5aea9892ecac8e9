"""One process's work on one batch, until the batch ends or stops, or the process has to leave."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

import sqlalchemy as sa

from deskhand.apps.batch.answering import Answerer, Hand
from deskhand.apps.batch.executor import Executor, row_of
from deskhand.apps.batch.lease import Lease
from deskhand.apps.batch.leaving import Leaving
from deskhand.apps.batch.ledger import Ledger
from deskhand.apps.batch.queue import Queue
from deskhand.apps.batch.rows import ERROR, Outcome, Progress
from deskhand.apps.batch.schema import workflows
from deskhand.apps.batch.throttle import Throttle

#: After Ctrl-C, how long a request in flight may take before it is dropped.
GRACE_SECONDS = 10.0
TICK_SECONDS = 0.5

_ROWS_AHEAD = 200
_TICKS_BETWEEN_RESCUES = 4
_GIVEN_UP = sa.text("status IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED')")
_UNREADABLE = "The queue's record of this row can't be used. Use --retry-failed."


class Shift:
    def __init__(
        self, queue: Queue, batch: str, leaving: Leaving, on_progress: Callable[[Progress], None]
    ) -> None:
        self._queue, self._batch, self._leaving = queue, batch, leaving
        self._on_progress, self._ledger = on_progress, Ledger(queue.database, batch)
        self._throttle = Throttle(self._ledger)
        self._gone_idle = threading.Event()

    def watch(self) -> None:
        """Leave the rows to others."""
        self._until_over(0, lambda _: None)

    def work(self, hand: Hand) -> None:
        worker = os.urandom(8).hex()
        answerer = Answerer(hand, self._ledger, self._throttle, worker, self._gone_idle.set)
        executor = Executor(
            self._queue.database, self._batch, worker, hand.concurrency, answerer.answer
        )
        lease = Lease(self._ledger, executor, answerer.fail)

        def tend(tick: int) -> None:
            if tick % _TICKS_BETWEEN_RESCUES == 0:
                self._tell_of(lease.rescue())
                self._fail_the_given_up(worker)
            executor.wake()

        with ExitStack() as stack:
            stack.callback(lease.give_up)  # last of all
            stack.enter_context(executor)
            stack.enter_context(lease)
            executor.launch()
            stack.callback(self._drain, answerer)
            self._until_over(hand.concurrency, tend)
        if answerer.failure:
            raise answerer.failure

    def _until_over(self, concurrency: int, tend: Callable[[int], None]) -> None:
        closed, tick, next_tick = self._throttle.closed, 0, 0.0
        with self._leaving.setting(closed):
            while not closed.is_set():
                self._gone_idle.clear()
                progress = self._ledger.progress()
                if progress.stopped or progress.done >= progress.total:
                    return
                # Enqueueing all at once would keep a large batch's first rows waiting for minutes.
                ahead = _ROWS_AHEAD + 2 * concurrency * progress.workers
                has_fed = self._queue.feed(self._batch, progress.done + ahead)
                if time.monotonic() >= next_tick:
                    tend(tick)
                    self._on_progress(progress)
                    tick, next_tick = tick + 1, time.monotonic() + TICK_SECONDS
                self._gone_idle.wait(TICK_SECONDS / 10 if has_fed else TICK_SECONDS)

    def _drain(self, answerer: Answerer) -> None:
        """Let the steps in flight end, since they are paid for."""
        self._throttle.closed.set()
        while answerer.busy and not self._leaving.at_once.is_set():
            is_late = self._leaving.seconds_since_asked() > GRACE_SECONDS
            if is_late and not any(attempt.unsafe_calls for attempt in answerer.busy.copy()):
                return
            time.sleep(0.02)

    def _tell_of(self, rescued: int) -> None:
        if rescued and self._queue.database.is_shared:
            rows = "1 row" if rescued == 1 else f"{rescued:,} rows"
            self._queue.database.on_notice(f"Taking over {rows} from a worker that is gone.")

    def _fail_the_given_up(self, worker: str) -> None:
        """DBOS ends a workflow whose input it can't read, and the row would wait for ever."""
        mine = workflows.c.queue_name == self._batch
        for (id,) in self._ledger.all(sa.select(workflows.c.workflow_uuid).where(mine, _GIVEN_UP)):
            number, attempt = row_of(id)
            if job := self._ledger.job(number, attempt):
                outcome = Outcome(job[0], stop_reason=ERROR, cost=0.0, error=_UNREADABLE)
                self._ledger.book(worker, number, attempt, 0.0, outcome)
            self._queue.client.delete([id])
