"""`deskhand batch`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from deskhand.apps.cli.flags import CommonFlags, ModelFlags, OutputFlags, RunFlags, ToolFlags

AT_ONCE = "Rows at once in this process: 8, or 1 with the local model."


@dataclass(frozen=True)
class BatchFlags:
    out: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            metavar="OUT",
            help="The answers: .jsonl, .csv, .xlsx or .parquet. Required, but for --dry-run.",
        ),
    ] = None
    template: Annotated[
        str | None,
        Option("--template", metavar="TEXT", help='Build each question, as in "Where is {city}?"'),
    ] = None
    sheet: Annotated[
        str | None, Option("--sheet", metavar="NAME", help="Read this sheet of a workbook.")
    ] = None
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the rows and print their questions. Ask nothing.")
    ] = False
    concurrency: Annotated[
        int | None,
        Option("--concurrency", metavar="N", min=0, help=f"{AT_ONCE} 0 leaves them to workers."),
    ] = None
    max_total_cost: Annotated[
        float | None,
        Option("--max-total-cost", metavar="USD", help="Stop once the batch has cost this much."),
    ] = None
    requests_per_minute: Annotated[
        float | None,
        Option("--requests-per-minute", metavar="N", help="Model requests, over all workers."),
    ] = None
    retry_failed: Annotated[bool, Option("--retry-failed", help="Ask the failed rows again.")] = (
        False
    )
    restart: Annotated[
        bool, Option("--restart", help="Discard the batch's progress, and ask every row again.")
    ] = False
    queue: Annotated[
        str | None,
        Option(
            "--queue",
            metavar="URL_OR_PATH",
            help="A postgresql:// URL to share with workers, or a file in place of OUT.queue.",
        ),
    ] = None
    name: Annotated[
        str | None,
        Option(
            "--name",
            metavar="NAME",
            help="The batch's name in the queue. By default it comes from OUT.",
        ),
    ] = None
    no_save: Annotated[bool, Option("--no-save", help="Keep no queue, so nothing can resume.")] = (
        False
    )


def batch(
    path: Annotated[Path, Argument(metavar="IN", help="Rows as JSON Lines, CSV or xlsx.")],
    batch_flags: BatchFlags,
    tool_flags: ToolFlags,
    model_flags: ModelFlags,
    run_flags: RunFlags,
    output: OutputFlags,
    common: CommonFlags,
) -> int:
    """Answer a question for each row of a file.

    A row has a `question` and perhaps an `id`, or --template builds the question from its
    columns. After a crash or Ctrl-C, run the same command again to resume.
    """
    from deskhand.apps.cli.batching import run

    return run(path, batch_flags, tool_flags, model_flags, run_flags, output, common)
