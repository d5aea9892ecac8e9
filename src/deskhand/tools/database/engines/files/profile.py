"""What is in each staged column, counted over all of its rows."""

from collections.abc import Callable
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection

from deskhand.tools.database.engines.files import dates, numbers, words
from deskhand.tools.database.engines.files.layout import at
from deskhand.tools.database.engines.files.numbers import Number
from deskhand.tools.database.engines.files.shapes import Shape, shape_of
from deskhand.tools.database.engines.files.staging import Staged

#: A column with more shapes is text.
_MAX_SHAPES = 5000
_COLUMNS_AT_ONCE = 50


@dataclass(slots=True)
class Profile:
    """A column's shapes by kind. A column that is plainly text has none."""

    name: str
    cell: str
    sample: list[str]
    numbers: dict[Shape, Number] = field(default_factory=dict)
    moments: dict[Shape, dates.Moment] = field(default_factory=dict)
    truths: list[Shape] = field(default_factory=list)
    missing: list[Shape] = field(default_factory=list)
    others: list[Shape] = field(default_factory=list)

    def present(self) -> list[Shape]:
        return [*self.numbers, *self.moments, *self.truths, *self.others]

    def add(self, shape: Shape) -> None:
        if number := numbers.parse(shape.least):
            self.numbers[shape] = number
        elif moment := dates.parse(shape.least):
            self.moments[shape] = moment
        elif shape.least.lower() in ("true", "false"):
            self.truths.append(shape)
        else:
            (self.missing if words.is_missing(shape.least) else self.others).append(shape)


@dataclass(frozen=True, slots=True)
class Typed:
    """How a column is made from its staged cells. `odd` is SQL for the cells that don't fit."""

    type: str
    sql: str
    comment: str = ""
    caveat: str = ""
    odd: str = ""


def profile(
    db: DuckDBPyConnection,
    staged: Staged,
    columns: dict[int, str],
    rows: str,
    advance: Callable[[float], None],
) -> list[Profile]:
    """`rows` is SQL for the rows of data."""
    profiles = [
        Profile(name, f"c{place}", [at(cells, place) for _, cells in staged.sample])
        for place, name in columns.items()
    ]
    wanted = [each for each in profiles if not _is_plainly_text(each.sample)]
    step = _COLUMNS_AT_ONCE if staged.count < 100_000 else 1
    for start in range(0, len(wanted), step):
        advance(start / len(wanted))
        some = wanted[start : start + step]
        found: list[list[Shape]] = [[] for _ in some]
        cells = ", ".join(each.cell for each in some)
        pairs = f"unnest(range({len(some)})) AS i, unnest([{cells}]) AS c"
        for i, *shape in db.execute(
            f"SELECT i, {shape_of('left(c, 100)')} AS shape, min(left(c, 100)), count(*), min(n) "
            f"FROM (SELECT n, {pairs if step > 1 else f'0 AS i, {cells} AS c'} FROM {rows}) "
            "WHERE c IS NOT NULL GROUP BY i, shape "
            f"QUALIFY count(*) OVER (PARTITION BY i) <= {_MAX_SHAPES} ORDER BY min(n)"
        ).fetchall():
            found[i].append(Shape(*shape))
        for each, shapes in zip(some, found, strict=True):
            for one in shapes:
                each.add(one)
    return profiles


def _is_plainly_text(sample: list[str]) -> bool:
    """Many different labels and no value. A few might only stand in until the numbers start."""
    distinct = set(sample)
    return len(distinct) > 20 and not any(map(words.is_value, distinct))


class Undecided(Exception):
    """The column stays text. The message, if any, is its caveat."""
