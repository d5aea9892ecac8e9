"""What every sandbox provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """One call.

    Attributes:
        tables: The results that the code names, by variable.
        packages: Checked requirements that the backend lacks, and that the user lets it install.
        timeout: Seconds for the code itself, without start-up or installs.
        new_folder: Makes an empty folder for the code's files. Call it only if there are some.
    """

    code: str
    tables: Mapping[str, "pa.Table"] = field(default_factory=dict)
    packages: Sequence[str] = ()
    timeout: float = 30
    memory_mb: int = 1024
    new_folder: Callable[[], Path]


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """What the code did.

    Attributes:
        output: What it printed, to stdout and stderr.
        value: The last expression as text, unless that was None or a table.
        table: The last expression, whole and validated, if it was a table.
        error: A short traceback with the code's own line numbers, or the cap that it hit.
        files: Copies of what it wrote, and its figures.
        notes: What was left out and why, such as output past the cap or a missing font.
    """

    output: str = ""
    value: str | None = None
    table: "pa.Table | None" = None
    error: str | None = None
    files: Sequence[Path] = ()
    notes: Sequence[str] = ()


class Unavailable(Exception):
    """This backend can't confine code here. The message says why."""


class Backend(ABC):
    """Constructing one is cheap. It serves many calls at once, from any thread or event loop."""

    name: ClassVar[str]
    #: One short sentence for the model: the libraries here, and what a result such as r1 is.
    abilities: ClassVar[str]
    can_install: ClassVar[bool] = True
    #: Starting costs nothing but time, so it may be done before any code has been written.
    starts_early: ClassVar[bool] = True

    @abstractmethod
    def check(self) -> None:
        """Raise Unavailable if a look that takes milliseconds shows that it can't work here."""

    @abstractmethod
    def start(self) -> None:
        """Start and pass the self-test, or raise Unavailable. It blocks, and is quick once done."""

    @abstractmethod
    def has_package(self, requirement: str) -> bool:
        """Whether code can already import what this valid requirement names."""

    @abstractmethod
    def protections(self) -> Mapping[str, bool]:
        """Each protection in plain words, and whether it holds here. Call `start` first."""

    @abstractmethod
    async def run(self, job: Job) -> Outcome:
        """Run confined code, starting first if need be. Cancelling stops the code."""

    @abstractmethod
    def close(self) -> None:
        """Stop every process. A later call starts again."""
