"""Says how a text column spells its dates, without giving one away."""

import re
from collections.abc import Collection

_TIME = r"(?P<time>[ T]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)?(?P<zone>Z| ?[+-]\d\d:?\d\d)?"
_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?P<M>0?[1-9]|1[0-2])", r"(?P<D>0?[1-9]|[12]\d|3[01])"
_LAYOUTS = {
    **{f"YYYY{s}{{M}}{s}{{D}}": f"{_YEAR}[{s}]{_MONTH}[{s}]{_DAY}" for s in "-/."},
    **{f"{{D}}{s}{{M}}{s}YYYY": f"{_DAY}[{s}]{_MONTH}[{s}]{_YEAR}" for s in "-/."},
    **{f"{{M}}{s}{{D}}{s}YYYY": f"{_MONTH}[{s}]{_DAY}[{s}]{_YEAR}" for s in "-/."},
    **{f"YYYY{s}{{M}}": f"{_YEAR}{s}{_MONTH}" for s in "-/"},
    "YYYY年{M}月{D}日": f"{_YEAR}年{_MONTH}月{_DAY}日",
    "YYYY年{M}月": f"{_YEAR}年{_MONTH}月",
    "YYYYMMDD": rf"{_YEAR}(?=\d{{4}}\b){_MONTH}{_DAY}",
}
_PATTERNS = {layout: re.compile(pattern + _TIME) for layout, pattern in _LAYOUTS.items()}


def spelling(values: Collection[str]) -> str:
    """Each format that fits all the values, such as YYYY-MM-DD. Empty if they aren't dates."""
    formats: list[str] = []
    for layout, pattern in _PATTERNS.items():
        if not values or not all(map(pattern.fullmatch, values)):
            continue
        dates = [match.groupdict("") for match in map(pattern.fullmatch, values) if match]
        widths = {
            part: part if any(len(date.get(part, "")) == 1 for date in dates) else part * 2
            for part in "MD"
        }
        times = {_time_format(time, zone) for time, zone in {(d["time"], d["zone"]) for d in dates}}
        formats += [layout.format(**widths) + time for time in sorted(times)[:3]]
    return " or ".join(formats)


def _time_format(time: str, zone: str) -> str:
    clock = ":".join(("HH", "MM", "SS")[: time.count(":") + 1]) if time else ""
    offset = re.sub(r"[+-]\d\d(:?)\d\d", r"+HH\1MM", zone)
    return time[:1] + clock + (".SSS" if "." in time else "") + offset


def is_spelt_like(text: str, values: Collection[str], *, whole: bool) -> bool:
    """Whether the text has its digits and marks where one of these dates, or a part, does."""
    wanted, shapes = _shape(text), set(map(_shape, values))
    return wanted in shapes if whole else any(wanted in shape for shape in shapes)


def _shape(text: str) -> str:
    return re.sub(r"[\d_]", "0", text)
