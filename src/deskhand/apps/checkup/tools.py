"""Checks each data source and each file of tools by itself, then all of them together."""

from collections.abc import Iterator

from deskhand.apps import assembly
from deskhand.apps.checkup.findings import Finding, guarded
from deskhand.apps.checkup.sandbox import check_sandbox
from deskhand.apps.descriptions import description_problems
from deskhand.apps.user_tools import load_tools
from deskhand.core.settings import Settings


def check_tools(settings: Settings) -> Iterator[Finding]:
    sources = [Settings(demo=True)] if settings.demo else []
    sources += [Settings(db=[source]) for source in settings.db]
    parts = [guarded("database", _database(source)) for source in sources]
    parts += [guarded("load", _file(file)) for file in settings.load]
    if settings.tools is None or "python_executor" in settings.tools:
        parts.append(guarded("sandbox", check_sandbox(settings)))
    broken = False
    for part in parts:
        for finding in part:
            broken = broken or finding.status == "fault"
            yield finding
    if not broken:  # or else the first fault would only be repeated
        yield from _together(settings)


def _database(settings: Settings) -> Iterator[Finding]:
    database = assembly.open_database(settings)
    [source] = database.sources()
    database.close()
    detail = f"{source.name} ({source.engine}), tables: {len(source.tables)}."
    if source.tables:
        yield Finding("database", "ok", detail)
    else:
        yield Finding("database", "warning", f"{detail} Check that it is the right one.")


def _file(file: str) -> Iterator[Finding]:
    yield Finding("load", "ok", f"{file}: {', '.join(tool.name for tool in load_tools([file]))}")


def _together(settings: Settings) -> Iterator[Finding]:
    tools = assembly.build_tools(settings)
    yield Finding("tools", "ok", ", ".join(tool.name for tool in tools) or "none")
    for tool in tools:
        for problem in description_problems(tool):
            yield Finding("tools", "warning", f"{tool.name}: {problem}")
        tool.close()
