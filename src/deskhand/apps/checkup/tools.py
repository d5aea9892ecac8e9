"""Checks the tools together and, if that fails, each source and file of tools by itself."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

from deskhand.apps import assembly
from deskhand.apps.checkup.findings import Finding, guarded
from deskhand.apps.checkup.sandbox import check_sandbox
from deskhand.apps.descriptions import description_problems
from deskhand.apps.mcp_tools import Contact
from deskhand.apps.user_tools import load_tools
from deskhand.core.events import Event, Progress
from deskhand.core.settings import Settings
from deskhand.core.tool import Tool
from deskhand.tools import Database
from deskhand.tools.database.engines import is_data_file


def check_tools(settings: Settings, listen: assembly.Listener | None = None) -> Iterator[Finding]:
    def on_progress(event: Event) -> None:
        if listen and isinstance(event, Progress):  # caveats become findings
            listen(event)

    tools: list[Tool] = []
    contacts: list[Contact] = []
    skipped: list[str] = []
    failure = None
    try:
        tools = assembly.build_tools(settings, on_progress, contacts=contacts, skipped=skipped)
    except Exception as error:
        failure = error
    with ExitStack() as cleanup:
        for tool in tools:
            cleanup.callback(tool.close)
        broken = False
        plugins = (Finding("plug-ins", "warning", message) for message in skipped)
        for part in (*_parts(settings, tools), _servers(contacts), plugins):
            for finding in part:
                broken = broken or finding.status == "fault"
                yield finding
        if broken:  # the first fault would only be repeated
            return
        if failure:
            raise failure
        yield Finding("tools", "ok", ", ".join(tool.name for tool in tools) or "none")
        for tool in tools:
            for problem in description_problems(tool):
                yield Finding("tools", "warning", f"{tool.name}: {problem}")


def _parts(settings: Settings, tools: Sequence[Tool]) -> Iterator[Iterator[Finding]]:
    databases = [tool for tool in tools if isinstance(tool, Database)]
    yield from (guarded("database", _sources(database)) for database in databases)
    if not databases:
        yield from (guarded("database", _opened(alone)) for alone in _one_source_each(settings))
    yield from (guarded("load", _file(file)) for file in settings.load)
    if settings.tools is None or "python_executor" in settings.tools:
        yield guarded("sandbox", check_sandbox(settings))
    yield _providers(settings, tools)


def _servers(contacts: Sequence[Contact]) -> Iterator[Finding]:
    for contact in contacts:
        if contact.failure:
            yield Finding("mcp", "fault", contact.failure)
        elif contact.server:
            trust = "trusted" if contact.server.settings.trusted else "not trusted"
            yield Finding("mcp", "ok", f"{contact.name} ({trust}), tools: {len(contact.tools)}.")
            yield from (Finding("mcp", "warning", note) for note in contact.problems)
        else:
            yield Finding("mcp", "ok", f"{contact.name} is remote, so it is left out offline.")


def _providers(settings: Settings, tools: Sequence[Tool]) -> Iterator[Finding]:
    if settings.offline:
        yield Finding("offline", "ok", "Search and weather are left out.")
    for tool in assembly.services(tools):
        subject = "search" if tool.name == "web_search" else "weather"
        detail = f"{tool.provider} is in use, but wasn't contacted. {tool.hint}"
        yield Finding(subject, "ok", detail.strip())


def _one_source_each(settings: Settings) -> Iterator[Settings]:
    files = list(filter(is_data_file, settings.db))
    groups = [[place] for place in settings.db if place not in files]
    if settings.demo:
        yield Settings(demo=True)
    for group in filter(None, [*groups, files]):
        yield settings.model_copy(update={"demo": False, "db": group, "tables": None})


def _opened(settings: Settings) -> Iterator[Finding]:
    with closing(assembly.open_database(settings)) as database:
        yield from _sources(database)


def _sources(database: Database) -> Iterator[Finding]:
    for source in database.sources():
        detail = f"{source.name} ({source.engine}), tables: {len(source.tables)}."
        if source.tables:
            yield Finding("database", "ok", detail)
        else:
            yield Finding("database", "warning", f"{detail} Check that it is the right one.")
        if statements := source.read_only_account:
            advice = (
                f"To give Deskhand a read-only account on {source.name}, have an administrator run:"
            )
            yield Finding("account", "ok", f"{advice}\n{statements}")
    yield from (Finding("database", "warning", caveat) for caveat in database.caveats())


def _file(file: str) -> Iterator[Finding]:
    yield Finding("load", "ok", f"{file}: {', '.join(tool.name for tool in load_tools([file]))}")
