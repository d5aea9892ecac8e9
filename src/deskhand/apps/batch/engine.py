"""Starts or resumes a batch, reads its outcomes, and lends a hand with other people's."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

from deskhand.agent import Agent
from deskhand.apps.batch.rows import Job, Outcome, Progress

DEFAULT_CONCURRENCY = 8


class Batch:
    """One named batch in a queue. Use it in `with`. Its methods block, and work in any thread.

    Args:
        queue: The path of an SQLite file, made if need be, or a PostgreSQL URL.
        name: Tells this batch from others in the same queue.
    """

    def __init__(self, queue: str | Path, name: str = "batch") -> None:
        raise NotImplementedError

    def run(
        self,
        jobs: Iterable[Job],
        agent: Agent,
        *,
        setup: Mapping[str, object] | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        max_total_cost: float | None = None,
        requests_per_minute: float | None = None,
        retry_failed: bool = False,
        restart: bool = False,
        on_progress: Callable[[Progress], None] = lambda _: None,
        on_notice: Callable[[str], None] = lambda _: None,
    ) -> Progress:
        """Start or resume, and return when every row has ended or the batch has stopped.

        Raises SetupError, with nothing spent, if the jobs or the set-up differ from those that
        the batch began with, and StoreError if the queue can't be used. After Ctrl-C, which is
        raised again, `outcomes` still works.

        Args:
            jobs: Read more than once, so not an iterator. Their ids are unique.
            setup: What could change an answer and can't be read from the agent. For the command,
                that is `setups.of_settings(settings)`.
            concurrency: Rows at once in this process. With PostgreSQL, 0 leaves all to workers.
            restart: Discard what the queue has under this name, and begin again.
        """
        raise NotImplementedError

    def outcomes(self) -> Iterator[Outcome]:
        """One for each job, in order, read a page at a time."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def work(
    queue: str,
    agent: Agent,
    *,
    setup: Mapping[str, object] | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    until_done: bool = False,
    on_outcome: Callable[[Outcome], None] = lambda _: None,
    on_notice: Callable[[str], None] = lambda _: None,
) -> None:
    """Answer rows of every batch in a PostgreSQL queue that has this set-up, until Ctrl-C.

    Raises SetupError, naming the differences, if all the work that it first finds has another
    set-up. With `until_done`, it returns once it has seen a batch and none is left running.
    """
    raise NotImplementedError
