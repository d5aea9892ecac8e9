"""Everything that an evaluation found. Its fields are the JSON form."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from deskhand.apps.evaluate.journal import Run
from deskhand.apps.evaluate.records import Record
from deskhand.apps.evaluate.scores import Comparison, Score, by_tag, compare, score


@dataclass(frozen=True, slots=True)
class Scored:
    model: str
    results: Path | None
    score: Score
    tags: dict[str, Score]
    cases: list[Record]


@dataclass(frozen=True, slots=True)
class Report:
    """The first run is the one that passes or not. It is the `after` of `comparison`.

    Attributes:
        baseline: What it is compared with: the second model, or the path of an earlier run.
    """

    passed: bool
    min_accuracy: float | None
    runs: list[Scored]
    baseline: str | None
    comparison: Comparison | None


def of(runs: Sequence[Run], earlier: Run | None = None, least: Fraction | None = None) -> Report:
    scored = [Scored(r.name, r.path, score(r.records), by_tag(r.records), r.records) for r in runs]
    first = scored[0].score
    passed = not first.error if least is None else first.right >= least * first.cases
    other = earlier or next(iter(runs[1:]), None)
    return Report(
        passed,
        None if least is None else float(least),
        scored,
        str(earlier.path) if earlier else other.name if other else None,
        compare(other.records, runs[0].records) if other else None,
    )
