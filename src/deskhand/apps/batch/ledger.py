"""One batch's outcomes, spending and limits. Each write is safe to make twice."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from deskhand.apps.batch import encoding
from deskhand.apps.batch.database import Database
from deskhand.apps.batch.rows import Outcome, Progress
from deskhand.apps.batch.schema import batches, leases, memos, rows, tallies, upsert

DISCARDED = "Another command discarded this batch with --restart."

Found = sa.Row[*tuple[Any, ...]]

_PAGE = 200
# A turn further ahead would be wasted if its worker died, and be late if the limit changed.
_TURN_HORIZON_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Terms:
    """What a request must obey. `spent` is known only under a cost limit."""

    stopped: str
    max_cost: float | None = None
    requests_per_minute: float | None = None
    spent: float = 0.0


def total(name: str) -> sa.ScalarSelect[Any]:
    """The sum of a tally, in a query on `batches`."""
    added = sa.func.coalesce(sa.func.sum(tallies.c[name]), 0)
    return sa.select(added).where(tallies.c.batch == batches.c.id).scalar_subquery()


def add_to_tally(connection: sa.Connection, batch: str, worker: str, **amounts: float) -> None:
    mine = (tallies.c.batch == batch, tallies.c.worker == worker)
    sums = {name: tallies.c[name] + amount for name, amount in amounts.items()}
    if not connection.execute(tallies.update().where(*mine).values(sums)).rowcount:
        first = upsert(connection, tallies).values(batch=batch, worker=worker, **amounts)
        connection.execute(
            first.on_conflict_do_update(index_elements=tallies.primary_key, set_=sums)
        )


class Ledger:
    def __init__(self, database: Database, batch: str) -> None:
        self.database, self.batch = database, batch
        self._mine = batches.c.id == batch
        spent = sa.case((batches.c.max_cost.is_(None), 0.0), else_=total("cost"))
        limits = batches.c["stopped", "max_cost", "requests_per_minute"]
        self._terms = sa.select(*limits, spent).where(self._mine)

    def job(self, number: int, attempt: int) -> tuple[str, str] | None:
        """The row's id and question, unless this attempt is over."""
        found = self._one(sa.select(rows.c.id, rows.c.question).where(self._open(number, attempt)))
        return (json.loads(found.id), json.loads(found.question)) if found else None

    def book(
        self, worker: str, number: int, attempt: int, spent: float, outcome: Outcome | None = None
    ) -> Outcome | None:
        """Raise what an attempt has spent in all, and perhaps end it. Only the first end counts."""
        open_ = self._open(number, attempt)

        def write(connection: sa.Connection) -> Outcome | None:
            asked = sa.select(rows.c.spent, rows.c.spent_earlier).where(open_).with_for_update()
            if (before := connection.execute(asked).first()) is None:
                return None
            now, final = max(spent, before.spent), outcome
            changes, amounts = dict[str, object](spent=now), {"cost": now - before.spent}
            if final is not None:
                if final.cost is not None:
                    final = dataclasses.replace(final, cost=before.spent_earlier + now)
                failed = int(final.has_failed)
                changes |= {"outcome": encoding.dumps(dataclasses.asdict(final)), "failed": failed}
                amounts |= {"done": 1, "failed": failed, "unpriced": int(final.cost is None)}
            connection.execute(rows.update().where(open_).values(changes))
            add_to_tally(connection, self.batch, worker, **amounts)
            return final

        return self.database.run(write)

    def terms(self) -> Terms:
        found = self._one(self._terms)
        return Terms(*found) if found else Terms(DISCARDED)

    def take_turn(self, requests_per_minute: float) -> float | None:
        """Seconds until a request may go, or None if the next turn is too far off to be taken."""
        now, gap, due = self.database.now(), 60 / requests_per_minute, batches.c.next_request
        taken = self._one(
            batches.update()
            .where(self._mine, due <= now + _TURN_HORIZON_SECONDS)
            .values(next_request=sa.case((due > now, due), else_=now) + gap)
            .returning(due - gap - now)
        )
        return max(taken[0], 0.0) if taken else None

    def stop(self, reason: str) -> None:
        first = batches.update().where(self._mine, batches.c.stopped == "")
        stopping = first.values(stopped=encoding.storable(reason))
        self.database.run(lambda connection: connection.execute(stopping), atomic=False)

    def progress(self) -> Progress:
        is_live = sa.and_(leases.c.batch == self.batch, leases.c.expires > self.database.now())
        workers = sa.select(sa.func.count()).where(is_live).scalar_subquery()
        sums = map(total, ("done", "failed", "cost", "unpriced"))
        found = self._one(
            sa.select(batches.c.total, *sums, workers, batches.c.stopped).where(self._mine)
        )
        if found is None:
            return Progress(0, stopped=DISCARDED)
        count, done, failed, cost, unpriced, live, stopped = found
        is_known = not unpriced and (cost or done)
        stopped = stopped if done < count or stopped == DISCARDED else ""
        return Progress(count, done, failed, float(cost) if is_known else None, live, stopped)

    def outcomes(self) -> Iterator[Outcome]:
        spent = rows.c.spent + rows.c.spent_earlier
        for _, id, outcome, cost in self.pages(rows.c.id, rows.c.outcome, spent):
            if outcome is None:
                yield Outcome(json.loads(id), cost=cost or None)
            else:
                yield encoding.outcome_from(json.loads(outcome))

    def pages(self, *columns: sa.ColumnElement[Any]) -> Iterator[Found]:
        """Each row's number and these columns, in order, with no connection held in between."""
        mine = sa.select(rows.c.number, *columns).where(rows.c.batch == self.batch)
        last = -1
        while page := self.all(
            mine.where(rows.c.number > last).order_by(rows.c.number).limit(_PAGE)
        ):
            yield from page
            last = page[-1].number

    def keep(self, digest: str, memo: object) -> bool:
        """False if that digest has one already."""
        values = {"batch": self.batch, "digest": digest, "memo": encoding.dumps(memo)}

        def write(connection: sa.Connection) -> bool:
            first = upsert(connection, memos).values(values).on_conflict_do_nothing()
            return bool(connection.execute(first.returning(memos.c.digest)).all())

        return self.database.run(write, atomic=False)

    def memo(self, digest: str) -> Any:
        """None if there is none."""
        wanted = (memos.c.batch == self.batch, memos.c.digest == digest)
        found = self._one(sa.select(memos.c.memo).where(*wanted))
        return json.loads(found.memo) if found else None

    def all(self, statement: sa.Executable) -> list[Found]:
        return self.database.run(lambda c: list(c.execute(statement)), atomic=False)

    def _one(self, statement: sa.Executable) -> Found | None:
        return next(iter(self.all(statement)), None)

    def _open(self, number: int, attempt: int) -> sa.ColumnElement[bool]:
        key = (rows.c.batch == self.batch, rows.c.number == number)
        return sa.and_(*key, rows.c.attempt == attempt, rows.c.outcome.is_(None))
