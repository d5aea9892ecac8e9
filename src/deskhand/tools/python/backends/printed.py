"""Gathers a stream of output in bounded memory, and words the caps that code can hit."""

MAX_OUTPUT_CHARS = 10_000_000
TOO_MUCH = f"The code printed over {MAX_OUTPUT_CHARS:,} characters and was stopped. Print less."

_KEPT_CHARS = 100_000  # at each end


class Printed:
    def __init__(self) -> None:
        self._start = self._end = ""
        self._count = 0

    @property
    def overflowed(self) -> bool:
        return self._count > MAX_OUTPUT_CHARS

    def add(self, text: str) -> None:
        room = _KEPT_CHARS - len(self._start)
        self._start += text[:room]
        self._end = (self._end + text[room:])[-_KEPT_CHARS:]
        self._count += len(text)

    def __str__(self) -> str:
        lost = self._count - len(self._start) - len(self._end)
        mark = f"\n[{lost:,} characters are left out.]\n" if lost else ""
        return self._start + mark + self._end


def timed_out(seconds: float) -> str:
    return f"The code timed out after {seconds:g} s and was stopped. Do less, or check its loops."
