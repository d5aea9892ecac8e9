"""The view for a live terminal: the transcript, and under it what is happening now."""

import time
from collections.abc import Iterable, Iterator
from typing import Self

from rich.console import Console, ConsoleOptions, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from deskhand.apps.cli.display import wording
from deskhand.apps.cli.display.terminal import Terminal, plain
from deskhand.apps.cli.display.transcript import Transcript
from deskhand.core import events
from deskhand.core.tool import Tool

_KEPT_CHARS = 4000
_REASONING_LINES = 3
# Lines that have scrolled off the screen can't be erased, so the draft shows only its end.
_SPARE_LINES = 5
_BAR_WIDTH = 24


class LiveView(Transcript):
    def __init__(self, terminal: Terminal, tools: Iterable[Tool]) -> None:
        super().__init__(terminal, tools)
        self._started = time.monotonic()
        self._activity = events.Progress("Starting")
        self._running: dict[str, str] = {}
        self._draft = self._reasoning = ""
        self._spinner = Spinner("line" if terminal.err.options.ascii_only else "dots", style="cyan")

    def __enter__(self) -> Self:
        # A new one each time: a restarted one would erase as many lines as it last drew.
        self._live = Live(self, console=self._terminal.err, transient=True, refresh_per_second=10)
        self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def show(self, event: events.Event) -> None:
        match event:
            case events.TurnStarted():
                self._activity, self._reasoning = events.Progress("Thinking"), ""
            case events.TextDelta():
                self._draft = (self._draft + event.text)[-_KEPT_CHARS:]
            case events.ReasoningDelta():
                self._reasoning = (self._reasoning + event.text)[-_KEPT_CHARS:]
            case events.DraftWithdrawn():
                self._draft = ""
            case events.StepStarted():
                self._running[event.id], self._reasoning = event.tool, ""
                self._show_running()
            case events.StepFinished():
                del self._running[event.step.id]
                self._show_running()
        super().show(event)

    def _show_progress(self, event: events.Progress) -> None:
        self._activity = event

    def _show_running(self) -> None:
        names = ", ".join(dict.fromkeys(self._running.values()))
        self._activity = events.Progress(f"Running {names}")

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        """Called from rich's thread, several times a second."""
        room = max(options.size.height - _SPARE_LINES, 0)
        if draft := self._draft.strip():
            text = plain(draft)
        else:
            text, room = plain(self._reasoning.strip(), "dim italic"), min(room, _REASONING_LINES)
        yield Text()
        if text and room:
            yield from list(text.wrap(console, options.max_width))[-room:]
        yield self._status("Writing" if draft else self._activity.message, console.get_time())
        if total := (activity := self._activity).total:
            done = activity.done or 0
            bar = Table.grid(padding=(0, 1))
            amount = plain(wording.share(done, total, activity.unit), "dim")
            bar.add_row(" ", ProgressBar(total, done, _BAR_WIDTH, complete_style="cyan"), amount)
            yield bar

    def _status(self, message: str, now: float) -> Text:
        frame = self._spinner.render(now)
        assert isinstance(frame, Text)
        elapsed = (f"  {time.monotonic() - self._started:.0f} s", "dim")
        label = plain(message, one_line=True)
        return Text.assemble(frame, " ", label, elapsed, no_wrap=True, overflow="crop")
