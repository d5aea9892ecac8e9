"""Gives each run an agent of its own, on tools that all runs share."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from deskhand.agent import Agent
from deskhand.core.approval import Approver
from deskhand.core.escaping import printable
from deskhand.core.recorder import Store
from deskhand.core.results import Step
from deskhand.core.settings import Settings
from deskhand.core.tool import Tool
from deskhand.core.workspace import Workspace
from deskhand.tools import Chart, Database, Router
from deskhand.tools.database.briefing import Briefer
from deskhand.tools.database.engines.base import Engine
from deskhand.tools.database.notes import Notes
from deskhand.tools.database.source import Source
from deskhand.tools.routing.shortlist import Shortlister

if TYPE_CHECKING:
    import pyarrow as pa

_TABLES_NAMED = 20


class Agents:
    """`base` holds the model and the tools. Only its owner closes it."""

    def __init__(self, base: Agent, settings: Settings) -> None:
        self.base, self.settings = base, settings
        self.database = next((t for t in base.tools if isinstance(t, Database)), None)

    @property
    def sources(self) -> Sequence[Source]:
        return self.database._sources if self.database else ()

    def offers(self, name: str) -> bool:
        """Whether this built-in tool is there, once there is something for it to read."""
        return self.settings.tools is None or name in self.settings.tools

    def tools(self, uploads: Engine | None) -> Sequence[Tool]:
        if uploads is None or not self.offers(Database.name):
            return self.base.tools
        database = _WithUploads(self.sources, uploads, self.settings)
        if self.database:
            return [database if tool is self.database else tool for tool in self.base.tools]
        return [*self.base.tools, database, Chart()]

    def for_run(
        self,
        workspace: Workspace,
        *,
        uploads: Engine | None = None,
        instructions: str = "",
        approve: Approver | None = None,
        store: Store | None = None,
    ) -> Agent:
        """It needs no closing. `instructions` are added to the configured ones."""
        tools = self.tools(uploads)
        told = [self.settings.instructions, instructions]
        told += [tool.introduction for tool in tools if isinstance(tool, _WithUploads)]
        return _Borrower(
            self.base,
            tools,
            workspace,
            instructions="\n\n".join(filter(None, told)),
            approve=approve,
            store=store,
            router=Router(settings=self.settings),
        )


class _Borrower(Agent):
    """Its files go to the conversation's workspace, and so are deleted with that."""

    def __init__(
        self, base: Agent, tools: Sequence[Tool], workspace: Workspace, **options: Any
    ) -> None:
        self._base = base
        options |= dataclasses.asdict(base.limits)
        super().__init__(
            base.model, tools, allow=base.policy.allow, tracing=base._tracer, **options
        )
        self._workspace = workspace

    def _routing_by(self, router: Router | bool | None) -> Shortlister | None:
        is_same = self.tools == self._base.tools
        return self._base._routing if is_same else super()._routing_by(router)


class _WithUploads(Database):
    """The configured sources, which stay open and keep their `tables`, and the uploads."""

    def __init__(self, shared: Sequence[Source], uploads: Engine, settings: Settings) -> None:
        super().__init__(
            lambda _: uploads,
            max_rows=settings.max_rows,
            timeout=settings.query_timeout,
            samples=settings.samples,
        )
        [self._own] = self._sources
        while self._own.name.lower() in {source.name.lower() for source in shared}:
            self._own.name += "_uploaded"
        self._sources = [*shared, self._own]
        self._briefer = Briefer(self._sources, Notes(settings.notes or ""), settings.samples)

    @property
    def introduction(self) -> str:
        """Or the model can't know what "this file" means."""
        names = ", ".join(table.name[:100] for table in self._own.last_seen()[:_TABLES_NAMED])
        source = f", in the source {self._own.name}" if self._sources[1:] else ""
        return printable(f"What the user uploaded is in these tables{source}: {names}.")

    async def read_whole(self, step: Step) -> "pa.Table":
        # The uploads' source is named after the file, until there is a second one.
        named = str(step.arguments.get("source") or "").lower()
        if named and named not in {source.name.lower() for source in self._sources}:
            step = dataclasses.replace(step, arguments=step.arguments | {"source": self._own.name})
        return await super().read_whole(step)
