"""`deskhand eval`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from deskhand.apps.cli.flags import CommonFlags, ModelFlags, RunFlags, ToolFlags


@dataclass(frozen=True)
class EvalFlags:
    tag: Annotated[
        list[str] | None,
        Option("--tag", metavar="TAG", help="Only cases with this tag. Repeat it to narrow."),
    ] = None
    limit: Annotated[
        int | None, Option("--limit", metavar="N", min=1, help="Only a fixed sample of N cases.")
    ] = None
    jobs: Annotated[
        int,
        Option(
            "--jobs",
            "-j",
            metavar="N",
            min=1,
            max=256,
            help="Ask N cases at once, not 1. Up to 256.",
        ),
    ] = 1
    min_accuracy: Annotated[
        str | None,
        Option("--min-accuracy", metavar="SHARE", help="Exit with 1 below this, as 0.9 or 90%."),
    ] = None
    versus: Annotated[
        str | None, Option("--versus", metavar="MODEL", help="Compare with this model too.")
    ] = None
    against: Annotated[
        Path | None,
        Option("--against", metavar="RESULTS", help="Compare with an earlier run's results."),
    ] = None
    results: Annotated[
        Path | None, Option("--results", metavar="PATH", help="Keep the results in this file.")
    ] = None
    out_dir: Annotated[
        Path | None,
        Option("--out-dir", metavar="PATH", help="Keep the results here, not in deskhand-output."),
    ] = None
    fresh: Annotated[
        bool, Option("--fresh", help="Set earlier results aside, and ask every case again.")
    ] = False
    no_save: Annotated[bool, Option("--no-save", help="Keep no results, and resume none.")] = False


def eval(
    path: Annotated[
        Path, Argument(metavar="FILE", help="Cases as JSON Lines, CSV or xlsx, or a run's results.")
    ],
    eval_flags: EvalFlags,
    tool_flags: ToolFlags,
    model_flags: ModelFlags,
    run_flags: RunFlags,
    common: CommonFlags,
) -> int:
    """Score the agent on a file of questions.

    A line is a case, such as {"question": "What is 15% of 80?", "expected": [12]}. In place of
    `expected` it may have gold `sql`, `calls` or `unanswerable`. Run it again to resume.
    """
    from deskhand.apps.cli.evaluating import evaluate

    return evaluate(path, eval_flags, tool_flags, model_flags, run_flags, common)
