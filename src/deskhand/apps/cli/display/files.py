"""Says where a result's files are, once they are saved."""

from pathlib import Path

from deskhand.apps.cli.display.terminal import Terminal
from deskhand.apps.cli.inert import inert
from deskhand.apps.saving import Saver
from deskhand.core.results import ToolResult
from deskhand.tools.fonts import MISSING_FONT


class FileLines:
    """Mentions each file, and each piece of advice, once."""

    def __init__(self, saver: Saver, terminal: Terminal) -> None:
        self._saver, self._terminal = saver, terminal
        self._said: set[str] = set()

    def show(self, result: ToolResult) -> None:
        for file in result.files:
            saved = self._saver.save(Path(file))
            self._say(saved.problem, "yellow")
            if saved.path:
                self._say(f"{'Saved' if saved.is_copy else 'File'}: {saved.path}", "bold")
        if MISSING_FONT in result.text:
            self._say(MISSING_FONT, "yellow")

    def _say(self, line: str, style: str) -> None:
        if line and line not in self._said:
            self._said.add(line)
            self._terminal.note(inert(line, one_line=True), style)
