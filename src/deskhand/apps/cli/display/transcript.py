"""The lines that stay on stderr as a run goes: notices, calls and their results."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from typing import Self

from rich.console import Group, RenderableType
from rich.text import Text

from deskhand.apps.cli.display import wording
from deskhand.apps.cli.display.outside import unquoted
from deskhand.apps.cli.display.tables import Rows, around_table, is_table, unlabelled
from deskhand.apps.cli.display.terminal import Indented, Terminal, clipped, code, plain
from deskhand.core import jsontext
from deskhand.core.events import Event, Notice, Progress, StepFinished, StepStarted
from deskhand.core.guidance import Guide
from deskhand.core.results import Step
from deskhand.core.tool import Tool
from deskhand.tools.fonts import MISSING_FONT

_ROWS = 10
_LINES = 10
_CELL_CHARS = 120
_TEXT_CHARS = 800
_CODE_CHARS = 10_000
_PROGRESS_LINES = 10


class Transcript:
    """By itself, the view for a file or a pipe: it never takes a line back, so it has no drafts."""

    def __init__(self, terminal: Terminal, tools: Iterable[Tool]) -> None:
        self._terminal = terminal
        self._guides = {tool.name: tool.guide for tool in tools}
        self._last_headed = ""
        self._last_progress: tuple[str, int] | None = None
        #: Hold it to print. Other calls go on while a question is asked, and their lines wait.
        self.screen = asyncio.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Leave the terminal to the caller."""
        async with self.screen:
            self.__exit__()
            self._last_headed = ""
            yield
            self.__enter__()

    def show(self, event: Event) -> None:
        match event:
            case Notice():
                self._terminal.note(event.message)
            case Progress():
                self._show_progress(event)
            case StepStarted():
                self._show_block(self._heading(event.id, event.tool), self._arguments(event))
            case StepFinished(step):
                # Calls run side by side, so another may have come between a call and its result.
                is_apart = step.id != self._last_headed
                heading = self._heading(step.id, f"{step.tool} returned") if is_apart else None
                self._show_block(heading, _outcome(step))

    def _show_progress(self, event: Progress) -> None:
        done, total = event.done or 0, event.total
        stage = (event.message, done * _PROGRESS_LINES // total if total else 0)
        if stage != self._last_progress:
            self._last_progress = stage
            amount = f": {wording.share(done, total, event.unit)}" if total else ""
            self._terminal.note(event.message + amount)

    def _show_block(self, heading: Text | None, body: Iterable[RenderableType]) -> None:
        if heading:
            self._terminal.gap()
            self._terminal.err.print(heading)
        self._terminal.err.print(Indented(Group(*body)))

    def _heading(self, step_id: str, title: str) -> Text:
        self._last_headed = step_id
        name = plain(clipped(title, _CELL_CHARS), "bold", one_line=True)
        return Text.assemble((step_id, "cyan"), " ", name)

    def _arguments(self, call: StepStarted) -> Iterator[Text]:
        guide = self._guides.get(call.tool, Guide())
        for name, value in call.arguments.items():
            if name == guide.argument and guide.language and isinstance(value, str):
                yield code(clipped(value.strip(), _CODE_CHARS), guide.language)
            else:
                text = value if isinstance(value, str) else jsontext.dumps(value)
                label = plain(f"{clipped(name, _CELL_CHARS)}: ", "dim", one_line=True)
                yield Text.assemble(label, plain(clipped(text, _TEXT_CHARS), one_line=True))


def _outcome(step: Step) -> Iterator[RenderableType]:
    result, remarks = unquoted(step.result), []
    style = "" if result.outside else "green"
    if step.ok and is_table(result):
        before, after = around_table(result)
        yield from _excerpt(unlabelled(before), style)
        yield Rows(result.columns, result.rows[:_ROWS], _CELL_CHARS)
        yield from _excerpt(after, style)
        remarks.append(wording.counted(len(result.rows), "row"))
        if len(result.rows) > _ROWS:
            remarks.append(f"{_ROWS} shown")
    else:
        yield from _excerpt(result.text, style if step.ok else "red")
    if step.ok and result.outside:
        remarks.append("outside text")
    if result.truncated:
        remarks.append("cut from a larger result")
    if not step.ok:
        remarks.append("failed")
    yield Text(", ".join([*remarks, wording.duration(step.seconds)]), "dim")


def _excerpt(text: str, style: str) -> Iterator[Text]:
    """Both ends, since a total or the cause of an error comes last."""
    # The advice on fonts gets a line of its own, beside the files.
    lines = [line for line in text.split("\n") if text and MISSING_FONT not in line]
    half, hidden = _LINES // 2, len(lines) - _LINES
    shown = lines[:half] + lines[-half:] if hidden > 1 else lines
    for number, line in enumerate(shown):
        if hidden > 1 and number == half:
            yield Text(f"... {hidden:,} more lines", "dim")
        yield plain(clipped(line, max(_TEXT_CHARS // len(shown), 2 * _CELL_CHARS)), style)
