"""What a replay found, as data and as a report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from deskhand.apps.export.report import Entry, Report, Turn
from deskhand.apps.replay.comparison import Change
from deskhand.core.figures import Figure
from deskhand.core.results import Step, ToolResult

Status = Literal["unchanged", "changed", "unsure", "stale", "refused", "failed", "skipped"]

_CHANGES_SHOWN = 20


@dataclass(slots=True)
class ReplayedStep:
    """`result` is None unless it ran. `changes` may be only the first of `change_count`."""

    id: str
    tool: str
    arguments: dict[str, Any]
    status: Status
    result: ToolResult | None = None
    changes: list[Change] = field(default_factory=list)
    change_count: int = 0
    fixed_dates: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def is_fresh(self) -> bool:
        return self.status in ("unchanged", "changed", "unsure")

    def change_lines(self) -> list[str]:
        lines = [str(change) for change in self.changes[:_CHANGES_SHOWN]]
        hidden = self.change_count - len(lines)
        return [*lines, f"... and {hidden:,} more"] if hidden else lines

    def remarks(self) -> list[str]:
        dates = f"Fixed dates, which don't move with the day: {', '.join(self.fixed_dates)}."
        return [*self.notes, dates] if self.fixed_dates else self.notes


@dataclass(frozen=True, slots=True)
class ReplayedTurn:
    """`answer` is None if the question had none.

    Attributes:
        updated: Each old figure with the new one that took its place.
        withdrawn: The sentences that were taken out, since they may no longer hold.
    """

    question: str
    steps: list[ReplayedStep]
    old_answer: str | None
    answer: str | None
    figures: list[Figure]
    unchecked: list[str]
    updated: list[tuple[str, str]]
    withdrawn: list[str]

    def remarks(self) -> list[str]:
        pairs = "; ".join(f"{old} → {new}" for old, new in dict.fromkeys(self.updated))
        withdrawn = "What the new results may not bear out was taken out. Ask again to replace it."
        return [f"Updated: {pairs}."] * bool(pairs) + [withdrawn] * bool(self.withdrawn)


@dataclass(frozen=True, slots=True)
class Replay:
    conversation: str
    turns: list[ReplayedTurn]

    @property
    def steps(self) -> list[ReplayedStep]:
        return [step for turn in self.turns for step in turn.steps]

    @property
    def is_complete(self) -> bool:
        """Whether every step that had worked has worked again."""
        return all(step.is_fresh or step.status == "skipped" for step in self.steps)

    def report(self, facts: Mapping[str, str]) -> Report:
        turns = [
            Turn(t.question, [*map(_entry, t.steps)], t.answer, t.figures, t.remarks())
            for t in self.turns
        ]
        return Report(turns, {"Replay of": self.conversation, **facts})


def _entry(replayed: ReplayedStep) -> Entry:
    step = Step(replayed.id, replayed.tool, replayed.arguments, 0, replayed.result or ToolResult())
    notes = [*replayed.change_lines(), *replayed.remarks()]
    return Entry(step, replayed.status, notes, has_run=replayed.is_fresh)
