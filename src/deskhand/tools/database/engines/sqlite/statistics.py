"""The statistical aggregates that other engines have and SQLite lacks, under their usual names."""

import math
import sqlite3
import statistics
from array import array
from collections.abc import Callable
from functools import partial
from typing import Any

_OF_ONE: dict[str, Callable[..., float]] = {
    "median": statistics.median,
    "stddev": statistics.stdev,
    "stdev": statistics.stdev,
    "stddev_samp": statistics.stdev,
    "stddev_pop": statistics.pstdev,
    "variance": statistics.variance,
    "var_samp": statistics.variance,
    "var_pop": statistics.pvariance,
}
_OF_TWO: dict[str, Callable[..., float]] = {
    "corr": statistics.correlation,
    "covar_samp": statistics.covariance,
    "regr_slope": lambda y, x: statistics.linear_regression(x, y).slope,
    "regr_intercept": lambda y, x: statistics.linear_regression(x, y).intercept,
}
NAMES = frozenset({*_OF_ONE, *_OF_TWO})


class _Aggregate:
    """Skips rows with a NULL, and gives NULL for too few rows. Text that is no number fails."""

    def __init__(self, compute: Callable[..., float], width: int) -> None:
        self._compute = compute
        self._columns = [array("d") for _ in range(width)]

    def step(self, *row: Any) -> None:
        if None not in row:
            for column, cell in zip(self._columns, row, strict=True):
                if not math.isfinite(number := float(cell)):
                    raise ValueError(cell)
                column.append(number)

    def finalize(self) -> float | None:
        try:
            return self._compute(*self._columns)
        except statistics.StatisticsError:
            return None


def add_to(connection: sqlite3.Connection) -> None:
    for width, functions in enumerate((_OF_ONE, _OF_TWO), 1):
        for name, compute in functions.items():
            factory: Any = partial(_Aggregate, compute, width)
            connection.create_aggregate(name, width, factory)
