"""`deskhand worker`."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from deskhand.apps.cli.commands.batch import AT_ONCE
from deskhand.apps.cli.flags import CommonFlags, ModelFlags, OutputFlags, RunFlags, ToolFlags


@dataclass(frozen=True)
class WorkerFlags:
    queue: Annotated[
        str,
        Option("--queue", metavar="URL", help="The batch's postgresql:// URL. Required."),
    ]
    concurrency: Annotated[
        int | None, Option("--concurrency", metavar="N", min=1, help=AT_ONCE)
    ] = None
    until_done: Annotated[
        bool, Option("--until-done", help="Exit after a batch, once none is left.")
    ] = False


def worker(
    worker_flags: WorkerFlags,
    tool_flags: ToolFlags,
    model_flags: ModelFlags,
    run_flags: RunFlags,
    output: OutputFlags,
    common: CommonFlags,
) -> int:
    """Help with the batches in a PostgreSQL queue.

    Give it the same model, sources, tools and limits as `deskhand batch`: it refuses any other
    work. It waits for more until it is stopped.
    """
    from deskhand.apps.cli.working import run

    return run(worker_flags, tool_flags, model_flags, run_flags, output, common)
