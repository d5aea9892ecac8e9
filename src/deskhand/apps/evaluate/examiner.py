"""Puts cases to the agent that the settings describe."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from deskhand import __version__
from deskhand.agent import Agent
from deskhand.apps import assembly
from deskhand.apps.evaluate import queries
from deskhand.apps.evaluate.cases import BadCases, Case
from deskhand.apps.evaluate.grading import Verdict
from deskhand.apps.evaluate.journal import Journal
from deskhand.apps.evaluate.records import Record, Reply
from deskhand.apps.evaluate.runner import run_cases
from deskhand.apps.evaluate.stamps import stamp
from deskhand.apps.evaluate.tables import Gold
from deskhand.core.errors import SetupError, ToolError
from deskhand.core.settings import Settings
from deskhand.core.threads import run_sync
from deskhand.core.tool import Tool
from deskhand.models.model import Model

#: Gives a listener for as long as sources are opening.
Loading = Callable[[], AbstractContextManager[assembly.Listener]]

_DATABASE = "database_query"
# The model's own settings are taken from its endpoint, and spans change no answer.
_NOT_SETUP = {"model", "models", "base_url", "protocol", "otel", "otel_content"}


class Examiner:
    """Raises BadCases unless every source opens, gold query runs and expected tool is offered."""

    def __init__(
        self, path: Path, cases: Sequence[Case], settings: Settings, loading: Loading
    ) -> None:
        self._cases, self._settings, self._loading = cases, settings, loading
        self._groups: dict[tuple[str, ...], list[Case]] = {}
        self._gold: dict[str, list[Gold]] = {}
        for case in cases:
            self._groups.setdefault(case.db, []).append(case)
        faults = {id: f for group in self._groups.values() for id, f in self._check(group).items()}
        if faults:
            raise BadCases(path, [f"{c.place}: {faults[c.id]}" for c in cases if c.id in faults])

    def setup(self, model: Model) -> Mapping[str, object]:
        """Whatever could change an answer, less keys."""
        settings, endpoint = self._settings, dataclasses.asdict(model.endpoint)
        del endpoint["api_key"], endpoint["headers"]
        places = {"db": settings.db, "load": settings.load, "mcp_config": settings.mcp_config}
        unkeyed = {"env", "headers"}
        return {
            **settings.model_dump(exclude=_NOT_SETUP),
            **{name: [stamp(place) for place in each] for name, each in places.items()},
            "mcp_servers": {
                n: s.model_dump(exclude=unkeyed) for n, s in settings.mcp_servers.items()
            },
            **{f"the model's {name}": value for name, value in endpoint.items()},
            "model": [model.name, stamp(model.name) if model.name.endswith(".gguf") else ""],
            "Deskhand's version": __version__,
        }

    def examine(
        self, model: Model, journal: Journal, jobs: int, on_record: Callable[[Record], None]
    ) -> list[Record]:
        """One agent at a time, for each set of sources. None has a store, or asks for approval."""
        for group in self._groups.values():
            if not all(map(journal.is_done, group)):
                with assembly.build_agent(self._settings_of(group[0]), model) as agent:
                    run_sync(self._ask(group, agent, journal, jobs, on_record))
        return [record for case in self._cases if (record := journal.latest(case))]

    async def _ask(
        self,
        group: Sequence[Case],
        agent: Agent,
        journal: Journal,
        jobs: int,
        on_record: Callable[[Record], None],
    ) -> None:
        database = next((tool for tool in agent.tools if tool.name == _DATABASE), None)

        async def judge(case: Case, reply: Reply) -> Verdict:
            return await queries.judge(case, reply, database, self._gold.get(case.id, ()))

        await run_cases(
            group,
            lambda case: agent.arun(case.question),
            journal,
            judge=judge,
            jobs=jobs,
            on_record=on_record,
        )

    def _settings_of(self, case: Case) -> Settings:
        own = {"db": list(case.db), "demo": False, "tables": None}
        return self._settings.model_copy(update=own) if case.db else self._settings

    def _check(self, group: Sequence[Case]) -> dict[str, str]:
        settings, faults = self._settings_of(group[0]), {}
        needed = {call.tool for case in group for call in case.calls or ()}
        with ExitStack() as opened:
            try:
                with self._loading() as listen:
                    offered = assembly.build_tools(settings, listen, needed=needed)
            except SetupError as error:
                if not group[0].db:
                    raise
                return {case.id: str(error) for case in group}
            for tool in offered:
                opened.callback(tool.close)
            for case in group:
                try:
                    self._prepare(case, offered, settings)
                except SetupError as error:
                    faults[case.id] = str(error)
                except ToolError as error:
                    faults[case.id] = f"The gold query failed. {error}"
        return faults

    def _prepare(self, case: Case, offered: Sequence[Tool], settings: Settings) -> None:
        for call in case.calls or ():
            assembly.find_tool(call.tool, offered, settings)
        if case.sql:
            database = assembly.find_tool(_DATABASE, offered, settings)
            self._gold[case.id] = run_sync(queries.gold_results(case, database))
