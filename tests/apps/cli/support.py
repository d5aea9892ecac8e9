"""Runs the real command in a child process, on pipes or on a pseudo-terminal."""

import contextlib
import os
import re
import select
import subprocess
import sys
import time

import pytest

COMMAND = [sys.executable, "-m", "deskhand"]
HOSTILE = "\x1b]0;title\x07\x9b2J\u202e[red]x[/red]"
HOSTILE_SHOWN = r"\u001b]0;title\u0007\u009b2J\u202e[red]x[/red]"

_PATIENCE = 30
_PIECE = re.compile(r"\x1b\[([\d;?]*)([A-Za-z])|(.)", re.DOTALL)


def environment(**extra):
    inherited = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "COLUMNS", "LINES")}
    return {**inherited, "PYTHONUTF8": "1", "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", **extra}


def run(*arguments, stdin="", **extra):
    return subprocess.run(
        [*COMMAND, *arguments],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        env=environment(**extra),
        timeout=_PATIENCE,
    )


def on(server):
    return ["--model", "served-model", "--base-url", server.url]


class Screen:
    """The command on a terminal. `text` is what a person would see, scrollback included."""

    def __init__(self, *arguments, rows=20, columns=80, **extra):
        termios = pytest.importorskip("termios")
        self._rows, self._output = rows, b""
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (rows, columns))
        # login_tty makes it the controlling terminal, so that Ctrl-C becomes a signal.
        login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
        self._process = subprocess.Popen(
            [sys.executable, "-S", "-c", login, *COMMAND, *arguments],
            stdin=slave,
            env=environment(**extra),
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()
        os.close(self._master)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def wait_for(self, pattern):
        deadline = time.monotonic() + _PATIENCE
        while not re.search(pattern, self.text):
            assert self._read(deadline), f"{pattern!r} never came:\n{self.text}"

    def is_quiet_for(self, seconds):
        return not self._read(time.monotonic() + seconds)

    def finish(self):
        deadline = time.monotonic() + _PATIENCE
        while self._read(deadline):
            pass
        return self._process.wait(5)

    def _read(self, deadline):
        with contextlib.suppress(OSError):
            if select.select([self._master], [], [], max(deadline - time.monotonic(), 0))[0]:
                chunk = os.read(self._master, 65536)
                self._output += chunk
                return bool(chunk)
        return False

    @property
    def raw(self):
        return self._output.decode(errors="replace")

    @property
    def text(self):
        lines, row, column = [""], 0, 0
        for number, command, character in _PIECE.findall(self.raw):
            count = int(number) if number.isdecimal() else 1
            if command == "A":  # the cursor can't go up into the scrollback
                row = max(row - count, len(lines) - self._rows, 0)
            elif command in ("C", "D"):
                column = max(column + (count if command == "C" else -count), 0)
            elif command in ("J", "K"):
                lines[row] = "" if number == "2" else lines[row][:column]
            elif character == "\b":
                column -= 1
            elif character == "\r":
                column = 0
            elif character == "\n":
                row += 1
                lines += [""] * (row + 1 - len(lines))
            elif character:
                line = lines[row].ljust(column)
                lines[row], column = line[:column] + character + line[column + 1 :], column + 1
        return "\n".join(line.rstrip() for line in lines).rstrip()
