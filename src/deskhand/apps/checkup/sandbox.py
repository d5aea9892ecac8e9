"""Checks the sandbox: which one is in use, why, and what holds in it."""

from collections.abc import Iterator
from contextlib import closing

from deskhand.apps import assembly
from deskhand.apps.checkup.findings import Finding
from deskhand.core.settings import Settings
from deskhand.tools.python.backends.base import Unavailable
from deskhand.tools.python.choice import cannot_run


def check_sandbox(settings: Settings) -> Iterator[Finding]:
    if settings.offline and settings.sandbox == "e2b":
        yield Finding("sandbox", "ok", "--offline leaves out e2b, so the choice is automatic.")
    with closing(assembly.build_python(settings)) as tool:
        try:
            backend = tool.sandbox.started()
        except Unavailable as error:
            yield Finding("sandbox", "fault", f"{error} Mend that, or change `sandbox`.")
            return
        for name, reason in tool.sandbox.passed_over.items():
            yield Finding("sandbox", "warning", cannot_run(name, reason))
        protections = backend.protections()
    untried = "" if backend.starts_early else ", but wasn't contacted"
    yield Finding("sandbox", "ok", f"{backend.name} is in use{untried}. {backend.abilities}")
    if held := [name for name, holds in protections.items() if holds]:
        yield Finding("sandbox", "ok", f"These hold: {'; '.join(held)}.")
    if lacking := [name for name, holds in protections.items() if not holds]:
        detail = f"These don't hold here: {'; '.join(lacking)}. See docs/security.md."
        yield Finding("sandbox", "warning", detail)
