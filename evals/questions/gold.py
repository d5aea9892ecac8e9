"""Works out a question's answer from its gold SQL or code, with no part of Deskhand involved."""

import datetime
import itertools
import math
import sqlite3
import statistics
from contextlib import closing

from evals.questions import sources

AGGREGATES = {
    "median": statistics.median,
    "stdev": statistics.stdev,
    "corr": statistics.correlation,
    "slope": lambda x, y: statistics.linear_regression(x, y).slope,
}


def aggregate(function):
    class Aggregate(list):
        def step(self, *values):
            self.append(values)

        def finalize(self):
            return function(*zip(*self, strict=True))

    return Aggregate


def answers(questions):
    """The values that each answerable question's answer must state, by id."""
    found = {}
    for source in sources.SOURCES:
        with closing(sqlite3.connect(":memory:")) as connection:
            sources.fill(connection, source)
            for name, function in AGGREGATES.items():
                connection.create_aggregate(name, -1, aggregate(function))
            for question in questions:
                if question["source"] == source and (values := _answer(question, connection)):
                    found[question["id"]] = [
                        round(v, 6) if isinstance(v, float) else v for v in values
                    ]
    return found


def _answer(question, connection):
    if "code" in question:
        modules = {"datetime": datetime, "itertools": itertools, "math": math}
        return [eval(question["code"], modules)]
    if "gold" not in question:
        return None
    rows = connection.execute(question["gold"]).fetchall()
    if "top" in question:
        rows.sort(key=lambda row: row[1], reverse=True)
        if rows[0][1] == rows[1][1]:
            raise ValueError(f"{question['id']}: first place is tied")
        return rows[0][: question["top"]]
    if len(rows) != 1 or not all(rows[0]):
        raise ValueError(f"{question['id']}: the gold SQL must give one row, with no null or zero")
    return rows[0]
