"""`Database`: the tool that joins the guard, an engine and the preview."""

import asyncio
import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from deskhand.core.errors import SetupError, ToolError
from deskhand.core.events import Progress
from deskhand.core.guidance import Briefing, Guide
from deskhand.core.preview import preview
from deskhand.core.results import Step, ToolResult
from deskhand.core.threads import in_thread
from deskhand.core.tool import Tool
from deskhand.tools.database import briefing, guard, hints
from deskhand.tools.database.engines import SUPPORTED, Location, open_engines
from deskhand.tools.database.engines.base import Reader, T
from deskhand.tools.database.engines.files.options import DateOrder, DecimalMark, FileOptions
from deskhand.tools.database.errors import UnknownName, UnknownTable, Unreadable
from deskhand.tools.database.source import Source
from deskhand.tools.database.stop import Stop

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, slots=True)
class SourceInfo:
    name: str
    engine: str
    tables: tuple[str, ...]


class Database(Tool):
    """Read-only SQL on one or more databases.

    Args:
        sources: Paths of SQLite files, or sqlite:/// URLs.
        tables: The only tables and views that the model may see and read. None allows all.
        max_rows: The most rows that one query returns.
        timeout: Seconds until a query is interrupted.
        notes: Your own definitions and advice, sent with the schema.
        samples: Whether the schema shows sample values and date formats.
    """

    name = "database_query"
    guide = Guide(
        argument="sql",
        language="sql",
        starts=("SELECT", "WITH"),
        instructions=(
            "Write one SQL query that answers the request. Use only the tables and columns shown, "
            "and spell values as they are stored. Count, add up and rank in SQL."
        ),
        requests=("How many invoices were paid last month?", "列出上海的所有供应商"),
    )

    def __init__(
        self,
        *sources: Location,
        tables: Iterable[str] | None = None,
        max_rows: int = 50,
        timeout: float = 30,
        notes: str | None = None,
        samples: bool = True,
        date_order: DateOrder | None = None,
        decimal_mark: DecimalMark | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> None:
        if not sources:
            raise SetupError(f"Database needs a source. {SUPPORTED}")
        if not isinstance(max_rows, int) or max_rows < 1:
            raise SetupError(f"max_rows is {max_rows!r}. Give a whole number, 1 or more.")
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise SetupError(f"timeout is {timeout!r}. Give a number of seconds above 0.")
        if date_order not in (None, "dmy", "mdy"):
            raise SetupError(f"date_order is {date_order!r}. Give 'dmy' or 'mdy'.")
        if decimal_mark not in (None, ".", ","):
            raise SetupError(f"decimal_mark is {decimal_mark!r}. Give '.' or ','.")
        allowed = None if tables is None else [tables] if isinstance(tables, str) else list(tables)
        if allowed == []:
            raise SetupError("`tables` is empty. Name the tables to allow, or leave it out.")
        self.timeout = self._seconds = timeout
        self._max_rows = max_rows
        self._notes = (notes or "").strip()
        self._samples = samples
        self._sources = _open(sources, allowed, FileOptions(date_order, decimal_mark, progress))

    @functools.cached_property
    def schema(self) -> dict[str, Any]:
        schema = copy.deepcopy(super().schema)
        arguments = schema["function"]["parameters"]["properties"]
        for argument in arguments.values():
            argument.pop("default", None)
        if len(self._sources) == 1:
            del arguments["source"]
        else:
            arguments["source"]["enum"] = [source.name for source in self._sources]
        return schema

    def sources(self) -> list[SourceInfo]:
        """Each source's name, engine and allowed tables. This may block."""
        return [
            SourceInfo(
                source.name, source.dialect.title, tuple(t.full_name for t in source.tables())
            )
            for source in self._sources
        ]

    def brief(self, question: str, max_tokens: int) -> Briefing:
        return briefing.brief(self._sources, self._notes, self._samples, max_tokens)

    def is_cued_by(self, question: str) -> bool:
        return any(source.is_named_in(question) for source in self._sources)

    def close(self) -> None:
        for source in self._sources:
            source.engine.close()

    def deadline(self, default: float) -> None:
        """None, since `run` keeps the time itself and knows that the query has stopped."""

    async def run(self, sql: str, parameters: Sequence[Any] = (), source: str = "") -> ToolResult:
        """Run a read-only SQL query and return its rows. Use it for any question about the data.

        Args:
            sql: One SELECT statement. Select names along with figures.
            parameters: Values for ? placeholders, if any.
            source: Which database to query.
        """
        reader = functools.partial(preview, max_rows=self._max_rows)
        return await self._query(reader, sql, parameters, source)

    async def read_whole(self, step: Step) -> "pa.Table":
        def read(columns: list[str], rows: Iterable[Sequence[Any]]) -> "pa.Table":
            from deskhand.core import arrow

            return arrow.from_rows(columns, rows)

        given = step.arguments
        return await self._query(
            read, given["sql"], given.get("parameters") or (), given.get("source") or ""
        )

    async def _query(self, read: Reader[T], sql: str, parameters: Sequence[Any], source: str) -> T:
        stop = Stop(self._seconds)
        try:
            async with asyncio.timeout(self._seconds):
                return await in_thread(lambda: self._answer(read, sql, parameters, source, stop))
        except TimeoutError:
            raise ToolError(
                f"The query timed out after {self._seconds:g} s and was stopped. "
                "Check its joins and recursion, or filter to fewer rows."
            ) from None
        finally:
            stop.trigger()

    def _answer(
        self, reader: Reader[T], sql: str, parameters: Sequence[Any], name: str, stop: Stop
    ) -> T:
        sql = guard.unwrap(sql)
        source = self._named(name) if name else self._inferred(sql)
        read: set[str] = set()
        try:
            try:
                read = guard.check(sql, source.dialect, source.engine.allowed)
            except Unreadable:
                source.engine.compile(sql, parameters, stop)  # its own error says more
                raise
            return source.engine.query(sql, parameters, stop, reader)
        except UnknownName as error:
            advice = hints.advice(error, sql, read, source.tables(), source.dialect)
            raise ToolError(f"{error} {advice}") from error

    def _named(self, name: str) -> Source:
        for source in self._sources:
            if source.name.lower() == name.lower():
                return source
        raise ToolError(f"No such source: {name[:100]!r}. {self._ask_for_source()}")

    def _inferred(self, sql: str) -> Source:
        """The one source that has the query's tables. A guided model writes only the SQL."""
        first = self._sources[0]
        if len(self._sources) == 1:
            return first
        try:
            read = guard.check(sql, first.dialect, None)
        except (UnknownName, Unreadable):
            read = set()
        if not read:
            return first
        keys = {source: source.table_keys() for source in self._sources}
        if missing := read.difference(*keys.values()):
            error = UnknownTable(min(missing))
            tables = [table for source in self._sources for table in source.tables()]
            raise ToolError(f"{error} {hints.advice(error, sql, read, tables, first.dialect)}")
        holders = [source for source in self._sources if read <= keys[source]]
        if len(holders) == 1:
            return holders[0]
        problem = "Several sources have" if holders else "No one source has"
        raise ToolError(f"{problem} these tables. {self._ask_for_source()}")

    def _ask_for_source(self) -> str:
        return f"Set `source` to one of: {', '.join(source.name for source in self._sources)}."


def _open(
    locations: Sequence[Location], tables: Sequence[str] | None, options: FileOptions
) -> list[Source]:
    opened: dict[str, Source] = {}
    with ExitStack() as on_failure:
        for engine in open_engines(locations, tables, options):
            on_failure.callback(engine.close)
            name, copies = engine.name, 1
            while name.lower() in opened:
                copies += 1
                name = f"{engine.name}_{copies}"
            opened[name.lower()] = Source(name, engine)
        _require_tables(list(opened.values()), tables or [])
        on_failure.pop_all()
    return list(opened.values())


def _require_tables(sources: Sequence[Source], names: Sequence[str]) -> None:
    for source in sources if names else ():
        keys = source.table_keys()
        names = [name for name in names if source.dialect.fold(name) not in keys]
    if names:
        raise SetupError(
            f"`tables` names {', '.join(map(repr, names))}, but there is no such table or "
            "working view. Check the spelling."
        )
