"""`Python`: the tool that joins a sandbox, the named results and the report."""

import contextlib
import copy
import math
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from deskhand.core.context import RunContext
from deskhand.core.errors import SetupError, ToolError
from deskhand.core.guidance import Guide
from deskhand.core.results import ToolResult
from deskhand.core.threads import in_thread
from deskhand.core.tool import Tool
from deskhand.tools.python.backends import AUTOMATIC, CLASSES, new_backend
from deskhand.tools.python.backends.base import Backend, Job, Unavailable
from deskhand.tools.python.choice import Choice
from deskhand.tools.python.code import results_read, unwrap
from deskhand.tools.python.report import report

# Code that is asked for, and work on a run of numbers, which a small model writes out from memory.
_NEEDS_CODE = re.compile(
    r"\b(?:in|with|use|using|run) python\b|\bwrite (?:some |a )?(?:code|script)\b|\bsimulate\b"
    r"|\b(?:first \d+|\d+(?:st|nd|rd|th)) (?:[\w-]+ ){0,2}(?:number|integer|prime|term|digit)s?\b"
    r"|(?<!\bphone )(?<!\border )\b(?:numbers|integers|primes|multiples|divisors|digits)\b"
    r"(?: [a-z]+){0,3} (?:below|under|between|from|up to|less than|of) \d"
    r"|用 ?python|写[一段个]*(?:代码|程序)|模拟\D{0,8}\d+ ?次"
    r"|(?:\d ?(?:以内|之间|到 ?\d+)|[前第] ?\d+ ?个).{0,8}(?:[质素奇偶整倍因约]数|自然数|数列)"
    r"|数列.{0,4}[前第] ?\d+",
    re.IGNORECASE,
)


class Python(Tool):
    """Runs a model's code in a sandbox. No backend runs it unconfined.

    Args:
        backend: `local`, `monty`, `e2b`, or `auto` for the first of `local` and `monty` that works.
        timeout: Seconds for the code, without start-up or installs.
        memory_mb: The most memory that one call may use.
        allow_packages: Whether the model may have packages installed.
    """

    name = "python_executor"
    safe_to_repeat = True
    takes_results = has_fixed_receiver = True
    guide = Guide(
        cue=_NEEDS_CODE,
        instructions=(
            "Write a short Python program that computes what the request asks for, and prints "
            "the answer. Use only the standard library, unless the request needs more. "
            "Earlier results are variables such as r1."
        ),
        argument="code",
        language="python",
        requests=("Simulate 1000 rolls of two dice", "写代码找出100以内的所有质数"),
    )

    def __init__(
        self,
        backend: str | Backend = "auto",
        timeout: float = 30,
        *,
        memory_mb: int = 1024,
        allow_packages: bool = False,
    ) -> None:
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise SetupError(f"timeout is {timeout!r}. Give a number of seconds above 0.")
        if not isinstance(memory_mb, int) or memory_mb < 1:
            raise SetupError(f"memory_mb is {memory_mb!r}. Give a whole number, 1 or more.")
        self.timeout = self._seconds = timeout
        self._memory_mb = memory_mb
        self._allow_packages = allow_packages
        self.sandbox = Choice(_candidates(backend))
        self._warming: threading.Thread | None = None

    # Not cached, since `auto` may yet fall back to a backend with other abilities.
    @property
    def description(self) -> str:
        return (
            "Run Python code. Use it for math that needs a loop or several steps, and for "
            "statistics. Returns what it prints and its last expression. Each call starts clean. "
            + self.sandbox.expected().abilities
        )

    @property
    def schema(self) -> dict[str, Any]:
        schema = copy.deepcopy(super().schema)
        schema["function"]["description"] = self.description
        arguments = schema["function"]["parameters"]["properties"]
        arguments["packages"].pop("default", None)
        if not (self._allow_packages and self.sandbox.expected().can_install):
            del arguments["packages"]
        return schema

    def outgoing(self, arguments: Mapping[str, Any]) -> Mapping[str, Any] | None:
        if self.sandbox.expected().name == "e2b":
            return arguments
        packages = self._allow_packages and arguments.get("packages")
        return {"packages": packages} if packages else None  # their names go to the index

    def warm(self) -> None:
        if self._warming is None and self.sandbox.expected().starts_early:
            warming = threading.Thread(target=self._start_quietly, name="deskhand", daemon=True)
            warming.start()
            self._warming = warming

    def deadline(self, default: float) -> None:
        """None, since the backend times the code alone and knows that it has stopped."""

    def close(self) -> None:
        warming, self._warming = self._warming, None
        self.sandbox.close()
        if warming is not None and warming.is_alive():
            warming.join()  # or it might start a sandbox after this
            self.sandbox.close()

    async def run(self, run: RunContext, code: str, packages: Sequence[str] = ()) -> ToolResult:
        """Run Python.

        Args:
            code: The Python source.
            packages: Names of packages to install first.
        """
        code = unwrap(code)
        known = run.tables.names()
        try:
            backend = await in_thread(self.sandbox.started)
            missing, names = await in_thread(
                lambda: (self._missing(packages, backend), results_read(code, known))
            )
            job = Job(
                code=code,
                tables={name: await run.tables.get(name) for name in names},
                packages=missing,
                timeout=self._seconds,
                memory_mb=self._memory_mb,
                new_folder=run.workspace.new_folder,
            )
            notes = run.tables.notes(names)
            outcome = await backend.run(job)
        except Unavailable as error:
            raise ToolError(f"{error} No code was run. Answer without Python.") from error
        return await in_thread(lambda: report(outcome, notes, run.workspace.new_folder))

    def _start_quietly(self) -> None:
        with contextlib.suppress(Exception):  # the first call meets the same fault, and reports it
            self.sandbox.started()

    def _missing(self, packages: Sequence[str], backend: Backend) -> list[str]:
        if not packages:
            return []
        from deskhand.tools.python.packages import lacking

        missing = lacking(packages, backend.has_package)
        if missing and not (self._allow_packages and backend.can_install):
            why = (
                "installs are off (allow_packages)" if backend.can_install else "it has no installs"
            )
            raise ToolError(
                f"This sandbox lacks {', '.join(missing)}, and {why}. "
                f"Leave out `packages`, and use what is here. {backend.abilities}"
            )
        return missing


def _candidates(backend: str | Backend) -> list[Backend]:
    if isinstance(backend, Backend):
        return [backend]
    if backend not in ("auto", *CLASSES):
        raise SetupError(f"backend is {backend!r}. Give one of: auto, {', '.join(CLASSES)}.")
    return [new_backend(name) for name in (AUTOMATIC if backend == "auto" else [backend])]
