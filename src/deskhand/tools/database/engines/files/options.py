"""What the user can say about data files that the files don't say themselves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from deskhand.core.events import Progress

DateOrder = Literal["dmy", "mdy"]
DecimalMark = Literal[".", ","]


@dataclass(frozen=True, slots=True)
class FileOptions:
    """The first two settle only what is ambiguous. `progress` may be called from any thread.

    Without `samples`, a title doesn't become the table's comment: it may name a person or account.
    """

    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    progress: Callable[[Progress], None] | None = None
    samples: bool = True
