"""Gives a small model its lesson in a source's SQL, and goes over what it writes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

from sqlglot import exp

from deskhand.core.errors import ToolError
from deskhand.core.guidance import Lesson, Review
from deskhand.core.usage import estimate_tokens
from deskhand.tools.database import budget, guard, statement
from deskhand.tools.database.afterword import Afterword
from deskhand.tools.database.choice import choose
from deskhand.tools.database.errors import Unavailable, UnknownColumn, UnknownFunction
from deskhand.tools.database.keys import Link
from deskhand.tools.database.notes import Notes
from deskhand.tools.database.source import Source
from deskhand.tools.database.stop import Stop
from deskhand.tools.database.tutor import clues, crossed, rooting, slips, unknown, wording
from deskhand.tools.database.tutor.doubts import doubts
from deskhand.tools.database.tutor.edits import Edit, applied
from deskhand.tools.database.tutor.joining import joins_for
from deskhand.tools.database.tutor.periods import periods
from deskhand.tools.database.tutor.view import View

_DEPTHS = (4, 2, 1)
_MAX_CLUES = 16
_SECONDS, _TRIAL_SECONDS = 4.0, 1.0


class SqlTutor:
    def __init__(self, sources: Sequence[Source], notes: Notes, samples: bool) -> None:
        self._views = {source: View(source, samples=samples) for source in sources}
        self._notes, self._samples = notes, samples

    def is_about(self, question: str) -> bool:
        return any(clues.is_about(view, question) for view in self._views.values())

    def lesson(self, question: str, briefing: str, max_tokens: int) -> Lesson:
        first = next(iter(self._views))
        opening = f"{wording.RULES}\n\n{wording.examples(first.dialect.parser)}"
        room = max_tokens - estimate_tokens(opening + self._notes.whole)
        fitted = (budget.whole(self._schema(depth), room) for depth in _DEPTHS)
        if schema := next(filter(None, fitted), None):
            each = [clue for view in self._views.values() for clue in clues.clues(view, question)]
            each += [f"{p.words} is >= '{p.start}' AND < '{p.end}'" for p in periods(question)]
            found = "; ".join(each[:_MAX_CLUES])
            data = f"Now the real database. {schema}\n{self._notes.whole}".rstrip()
            return Lesson(opening, data, f"({found})" if found else "", wording.LACK)
        return Lesson("", briefing)

    def review(self, code: str, question: str) -> Review:
        try:
            draft = guard.unwrap(code)
            written = slips.unglued(draft)
            view = self._views[choose(list(self._views), "", written)]
        except ToolError as error:
            return Review(code, fault=str(error))
        joined = _joined(written, view)
        sql = _edited(joined, view, partial(slips.edits, question=question, view=view))
        try:
            sql = self._first_to_compile([sql, joined, draft], view.source)
        except UnknownColumn as error:
            if lack := unknown.lacking(error.name, question, list(self._views.values())):
                return Review(sql, lack=lack)
            return Review(sql, fault=f"{error} {unknown.advice(error.name, written, view)}")
        except UnknownFunction as error:
            return Review(sql, fault=f"{error} {view.dialect.function_advice}")
        except ToolError as error:
            return Review(sql, fault=str(error))
        misses = Afterword(view.source, sql, ()).find_misses(
            Stop(_SECONDS), show_values=self._samples, is_blank=False
        )
        query = statement.parse(sql, (), view.dialect)
        found = misses or (doubts(query, sql, question, view) if query else ())
        return Review(sql, doubt="\n".join(found))

    def _schema(self, depth: int) -> Iterator[str]:
        for source, view in self._views.items():
            yield source.heading(is_one_of_several=len(self._views) > 1)
            yield from view.statements(depth)

    def _first_to_compile(self, versions: Sequence[str], source: Source) -> str:
        """So that no mend breaks a draft. If none compiles, the first one's error is raised."""
        errors = []
        for sql in dict.fromkeys(versions):
            try:
                self._compile(sql, source)
            except ToolError as error:
                errors.append(error)
            else:
                return sql
        raise errors[0]

    def _compile(self, sql: str, source: Source) -> None:
        with suppress(Unavailable, TimeoutError):  # running it will say so
            source.check(sql, (), Stop(_SECONDS))
            if source.dialect.parser == "postgres":  # its compile tells only of bad syntax
                source.engine.query(sql, (), Stop(_TRIAL_SECONDS), lambda columns, _: columns)
            else:
                source.engine.compile(sql, (), Stop(_SECONDS))


def _joined(sql: str, view: View) -> str:
    """On the real tables. One that has the name of a CTE is out of the query's sight."""
    query = statement.parse(sql, (), view.dialect) or exp.Null()
    hidden = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    wides = {key: wide for key, wide in view.wides().items() if key.lower() not in hidden}

    @cache
    def may_follow(link: Link) -> bool:
        return link.parent.full_name.lower() not in hidden and view.still_holds(link)

    for mend in (rooting.edits, crossed.edits):
        sql = _edited(sql, view, partial(mend, wides=wides, dialect=view.dialect))
    joins = partial(joins_for, wides=wides, dialect=view.dialect, may_follow=may_follow)
    return _edited(sql, view, joins)


def _edited(sql: str, view: View, edits: Callable[[exp.Expr, str], Iterable[Edit]]) -> str:
    # Odd SQL trips sqlglot's scopes. It then goes to the engine as it is.
    with suppress(Exception):
        return applied(sql, edits(guard.parse(sql, view.dialect), sql))
    return sql
