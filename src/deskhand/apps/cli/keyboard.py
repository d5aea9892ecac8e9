"""Reads a line from the terminal with no thread, so a cancelled read takes no later input."""

import asyncio
import os
import sys

_LONGEST_LINE = 4096

if sys.platform == "win32":
    import msvcrt

    def drop_typed_ahead() -> None:
        while msvcrt.kbhit():
            msvcrt.getwch()

    async def read_line() -> str:
        line = ""
        while not line.endswith("\r"):
            while not msvcrt.kbhit():  # an event loop can't watch a console
                await asyncio.sleep(0.02)
            key = msvcrt.getwche()
            line = line[:-1] if key == "\b" else line + key
        msvcrt.putwch("\n")
        return f"{line}\n"

else:
    import termios

    def drop_typed_ahead() -> None:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)

    async def read_line() -> str:
        """The line with its line feed, or nothing after Ctrl-D."""
        loop, typed, descriptor = asyncio.get_running_loop(), asyncio.Event(), sys.stdin.fileno()
        loop.add_reader(descriptor, typed.set)
        try:
            await typed.wait()
        finally:
            loop.remove_reader(descriptor)
        # Ctrl-C may have emptied the terminal since, and then a plain read would wait.
        was_blocking = os.get_blocking(descriptor)
        os.set_blocking(descriptor, False)
        try:
            return os.read(descriptor, _LONGEST_LINE).decode(errors="replace")
        except BlockingIOError:
            return ""
        finally:
            os.set_blocking(descriptor, was_blocking)
