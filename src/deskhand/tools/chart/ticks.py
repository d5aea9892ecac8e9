"""Marks an axis so that its labels can be read: numbers, years, dates or names."""

import math

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from deskhand.tools.chart.columns import Array, are_years
from deskhand.tools.chart.labels import label, width

# About how many characters fit side by side under the chart.
_ROW_CHARS = 96

_MAX_NAMES = 24
_MAX_POINT_TICKS = 12
_DECIMAL_STEPS = (1, 2, 5, 10, 20, 50, 100, 200, 500)
_DATE_STEPS = {
    "us": _DECIMAL_STEPS,
    "ms": _DECIMAL_STEPS,
    "s": (1, 2, 5, 15, 30),
    "m": (1, 2, 5, 15, 30),
    "h": (1, 3, 6, 12),
    "D": (1, 2, 4, 7, 14),
    "M": (1, 2, 3, 6),
    "Y": (*_DECIMAL_STEPS, 2000, 100_000),
}


def mark_numbers(axis: Axis, values: Array, *, may_be_years: bool = False) -> None:
    is_whole = not np.nansum(values % 1)
    form = ".14g" if may_be_years and are_years(values) else ",.14g"
    most = 6 if np.nanmax(np.abs(values), initial=0) >= 1e7 else 8
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=is_whole, min_n_ticks=1))
    axis.set_major_formatter(lambda value, _: format(value + 0.0, form))


def mark_names(axis: Axis, names: list[str]) -> None:
    places = range(0, len(names), math.ceil(len(names) / _MAX_NAMES))
    shown = [label(names[place], 24) for place in places]
    if fit_in_a_row(shown):
        axis.set_ticks(places, shown)
    else:
        axis.set_ticks(places, shown, rotation=40, ha="right", rotation_mode="anchor")


def fit_in_a_row(names: list[str]) -> bool:
    return (max(map(width, names)) + 2) * len(names) <= _ROW_CHARS


def as_days(dates: Array) -> Array:
    return (dates - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def mark_dates(axis: Axis, values: Array) -> None:
    """A few evenly spread dates are marked themselves. The form is ISO, in any language."""
    marks = np.unique(values)
    if len(marks) > 1 and np.diff(marks).min() < (marks[-1] - marks[0]) / _MAX_POINT_TICKS:
        marks = _round_dates(marks[0], marks[-1])
    unit = next(
        unit
        for unit in ("Y", "M", "D", "m", "s", "ms", "us")
        if (marks.astype(f"datetime64[{unit}]") == marks).all() and (unit != "Y" or len(marks) > 1)
    )
    texts = [str(text).replace("T", "\n") for text in marks.astype(f"datetime64[{unit}]")]
    is_tight = sum(len(text.partition("\n")[0]) + 1 for text in texts) > _ROW_CHARS
    slant = {"rotation": 40, "ha": "right"} if is_tight else {}
    axis.set_ticks(as_days(marks), texts, minor=False, **slant)


def _round_dates(first: np.datetime64, last: np.datetime64) -> Array:
    """At most eight dates from first to last, a round step apart."""
    steps = (f"datetime64[{step}{unit}]" for unit, some in _DATE_STEPS.items() for step in some)
    step = next(s for s in steps if (last.astype(s) - first.astype(s)).astype(np.int64) < 8)
    marks = np.arange(first.astype(step), last.astype(step) + 1).astype("datetime64[us]")
    return marks[marks >= first]
