"""Which sandbox is in use, and why the ones before it aren't."""

from collections.abc import Callable, Sequence

from deskhand.tools.python.backends.base import Backend, Unavailable


class Choice:
    """The first of some backends that works. A fallback, once made, stays until `close`."""

    def __init__(self, candidates: Sequence[Backend]) -> None:
        self._candidates = candidates
        self._chosen: Backend | None = None
        #: The reason for each backend that was passed over, by its name.
        self.passed_over: dict[str, str] = {}

    def expected(self) -> Backend:
        """The best guess with no wait. If none can work, the last, whose calls will say why."""
        try:
            return self._chosen or self.checked()
        except Unavailable:
            return self._candidates[-1]

    def checked(self) -> Backend:
        """The first that passes a quick look. Raises Unavailable."""
        return self._first(lambda backend: backend.check())

    def started(self) -> Backend:
        """The first that passes its self-test. It blocks, and raises Unavailable."""
        self.checked()
        return self._first(lambda backend: backend.start())

    def close(self) -> None:
        for backend in self._candidates:
            backend.close()
        self._chosen, self.passed_over = None, {}

    def _first(self, test: Callable[[Backend], None]) -> Backend:
        reasons = self.passed_over
        for backend in self._candidates:
            # The last is always tried again: there is nothing to lose, and it may have been mended.
            if backend.name in reasons and backend is not self._candidates[-1]:
                continue
            try:
                test(backend)
            except Unavailable as error:
                reasons[backend.name], self._chosen = str(error), None
            else:
                reasons.pop(backend.name, None)
                self._chosen = backend
                return backend
        raise Unavailable(" ".join(cannot_run(*reason) for reason in list(reasons.items())))


def cannot_run(name: str, reason: str) -> str:
    # No full stop is added after a command, which someone will copy.
    reason += "" if reason.endswith(".") or "run: " in reason.lower() else "."
    return f"The {name} sandbox can't run here: {reason}"
