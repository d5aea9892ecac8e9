"""A report as the model reads it: a few lines, and the forecast as a table."""

import dataclasses

from deskhand.core.escaping import printable
from deskhand.core.preview import preview
from deskhand.core.results import ToolResult
from deskhand.tools.weather.provider import Day, Place, Report

_COLUMNS = ["date", "day", "conditions", "low °C", "high °C", "precipitation chance %"]


def worded(place: Place, report: Report, notes: list[str]) -> ToolResult:
    readings = [
        ("{}", report.conditions),
        ("{:g} °C", report.temperature),
        ("feels like {:g} °C", report.feels_like),
        ("humidity {:g}%", report.humidity),
        (f"wind {{:g}} {report.wind_unit}", report.wind),
    ]
    now = ", ".join(form.format(value) for form, value in readings if value is not None)
    opening = [
        f"Place: {place}",
        f"Local time: {report.time:%Y-%m-%d %H:%M} ({report.zone})",
        f"Now: {now}",
    ]
    rows = [
        [d.date, _day_name(d, report), d.conditions, d.low, d.high, d.precipitation_percent]
        for d in report.days
    ]
    table = preview(_COLUMNS, rows, len(rows))
    closing = filter(None, [report.note, *notes])
    lines = [*map(printable, opening), table.text, *map(printable, closing)]
    return dataclasses.replace(table, text="\n".join(lines))


def _day_name(day: Day, report: Report) -> str:
    """A small model can't work out which date is tomorrow, or a Saturday."""
    relative = {0: "today, ", 1: "tomorrow, "}.get((day.date - report.time.date()).days, "")
    return f"{relative}{day.date:%A}"
