"""Dates and times as people write them."""

import re
from dataclasses import dataclass

_MONTHS = "january february march april may june july august september october november december"
_MONTH_FORMATS = dict.fromkeys(_MONTHS.split(), "%B") | {n[:3]: "%b" for n in _MONTHS.split()}

_TIME = (
    r"(?P<hour>\d\d?)(?P<h>[:时])\d\d?(?P<m>分)?(?P<seconds>:?\d\d?)?(?P<fraction>\.\d{1,9})?"
    r"(?P<s>秒)?(?P<half> ?[AaPp][Mm])?"
)
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d{1,6})?)?( ?[AaPp][Mm])?")
_MOMENT = re.compile(
    rf"(?P<day>.{{6,30}}?)(?:(?P<gap>T|,? +|(?<=日)){_TIME}"
    r"(?P<zone> ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))?)?",
    re.ASCII,
)
_NUMERIC = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)", re.ASCII)
_CHINESE = re.compile(r"\d{4}( ?年 ?)\d\d?( ?月 ?)\d\d?( ?[日号])", re.ASCII)
_NAMED = re.compile(
    r"(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?:\d\d?(?P<a>(?:st|nd|rd|th)?\.?[- /]?)(?P<second>[a-z]{3,9})"
    r"|(?P<first>[a-z]{3,9})(?P<b>\.?[- /])\d\d?(?P<c>st|nd|rd|th)?)"
    r"(?P<d>\.?,?[- /]?)(?P<year>\d{4}|\d\d)",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Moment:
    """`formats` has a strptime format for each possible order, or just one under ''."""

    formats: dict[str, str]
    type: str


def parse(cell: str) -> Moment | None:
    """Goes by the shape alone. Whether the day exists is found out in SQL."""
    if _CLOCK.fullmatch(cell) and (clock := re.fullmatch(_TIME, cell)):
        return Moment({"": _time_format(clock)}, "TIME")
    found = _MOMENT.fullmatch(cell) if len(cell) < 70 else None
    if not found or not (days := _day_formats(found["day"])):
        return None
    if not found["hour"]:
        return Moment(days, "DATE")
    zone = re.sub(r"[-+].*", "%z", found["zone"] or "")
    time = found["gap"] + _time_format(found) + zone
    formats = {order: day + time for order, day in days.items()}
    return Moment(formats, "TIMESTAMPTZ" if zone else "TIMESTAMP")


def _time_format(found: re.Match[str]) -> str:
    return (
        ("%I" if found["half"] else "%H")
        + f"{found['h']}%M{found['m'] or ''}"
        + re.sub(r"\d+", "%S", found["seconds"] or "")
        + (".%n" if len(found["fraction"] or "") > 7 else ".%f" if found["fraction"] else "")
        + (found["s"] or "")
        + re.sub(r"\w+", "%p", found["half"] or "")
    )


def _day_formats(day: str) -> dict[str, str]:
    if found := _CHINESE.fullmatch(day):
        return {"": f"%Y{found[1]}%m{found[2]}%d{found[3]}"}
    if found := _NUMERIC.fullmatch(day):
        return _numeric_formats(*found.groups())
    found = _NAMED.fullmatch(day)
    name = (found["first"] or found["second"]) if found else ""
    month = "%b" + name[3] if name.lower() == "sept" else _MONTH_FORMATS.get(name.lower())
    if not found or not month or (found["first"] and not found["d"]):
        return {}
    start = (
        f"{month}{found['b']}%d{found['c'] or ''}" if found["first"] else f"%d{found['a']}{month}"
    )
    year = "%Y" if len(found["year"]) == 4 else "%y"
    return {"": f"{found['weekday'] or ''}{start}{found['d']}{year}"}


def _numeric_formats(first: str, mark: str, second: str, last: str) -> dict[str, str]:
    if len(first) == 4:
        orders = {"": "%Y %m %d"} if len(last) < 4 else {}
    elif len(last) == 4:
        orders = {"dmy": "%d %m %Y", "mdy": "%m %d %Y"}
    elif len(last) == 2 and (mark == "/" or len(first) == len(second) == 2):  # not 1.2.10
        orders = {"dmy": "%d %m %y", "mdy": "%m %d %y", "ymd": "%y %m %d"}
    else:
        orders = {}
    return {order: parts.replace(" ", mark) for order, parts in orders.items()}
