"""What a check reports."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from deskhand.apps.failures import explain
from deskhand.core.secrets import redact


@dataclass(frozen=True, slots=True)
class Finding:
    """The `detail` of a warning or a fault says how to mend it."""

    subject: str
    status: Literal["ok", "warning", "fault"]
    detail: str
    error: Exception | None = field(default=None, repr=False)


def guarded(subject: str, check: Iterable[Finding]) -> Iterator[Finding]:
    """Run a generator of findings. An exception becomes a fault, and secrets are hidden."""
    try:
        for finding in check:
            yield replace(finding, detail=redact(finding.detail))
    except Exception as error:
        yield Finding(subject, "fault", explain(error), error)
