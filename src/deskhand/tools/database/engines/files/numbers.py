"""Numbers as people write them."""

import re
import unicodedata
from dataclasses import dataclass

from deskhand.tools.database.engines.files.shapes import STORED, literal

_CURRENCY = (
    r"(?:US|HK|NT|NZ|[ACRS])?\$|[€£¥₹₩₽₺₪฿₫₱]|zł|Kč|kr"
    r"|USD|EUR|GBP|CNY|RMB|JPY|CHF|CAD|AUD|HKD|INR|SEK|NOK|DKK|PLN|BRL|SGD"
)
_UNIT = (
    r"[mk]?g|[mck]m|m[l23]|lbs?|oz|pcs|units?|kWh|°[CF]|ms|min|hrs?|hours?|days?|(?<= )[mhlLst]"
    r"|[美欧日港]?元|块|个|件|台|人|次|吨|公斤|千克|克|斤|米|公里|天|小时|岁|箱"
)
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_CURRENCY})? ?(?P<inner>[-(])?"
    r"(?P<body>[.,]?[0-9](?:[0-9.,' ]*[0-9])?)(?P<exponent>[eE][-+]?[0-9]{1,3})?(?P<early>\))?"
    rf" ?(?P<scale>[%‰万亿])?(?P<after>{_CURRENCY}|{_UNIT})?(?P<close>[-)])?"
)
_POWERS = {"%": -2, "‰": -3, "万": 4, "亿": 8}
_SAME_UNIT = {"元": "¥", "块": "¥", "RMB": "¥", "CNY": "¥", "EUR": "€", "GBP": "£", "USD": "$"}
_TYPOGRAPHY = str.maketrans("−–’", "--'")


def _body(mark: str, other: str) -> re.Pattern[str]:
    """Groups are of three digits, or of two as in India."""
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other}' ])\d{{3}}(?:(?P=gap)\d{{3}})*"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    return re.compile(rf"(?P<whole>\d*|{grouped}{indian})(?:[{mark}](?P<fraction>\d+))?")


_BODIES = {".": _body(".", ","), ",": _body(",", ".")}


@dataclass(frozen=True, slots=True)
class Number:
    """How a number is written.

    Attributes:
        digits: For each decimal mark that it can be read with, the digits before and after it.
        power: The power of ten that a sign such as % stands for.
        is_bare: Whether it has only digits, marks and a minus sign in front.
        is_code: Whether it has a leading zero or a phone's plus, which a number would lose.
    """

    digits: dict[str, tuple[int, int]]
    negative: bool
    power: int
    unit: str
    has_exponent: bool
    is_stored: bool
    is_bare: bool
    is_code: bool
    is_wide: bool

    def sql(self, cell: str, mark: str) -> str:
        """SQL that rewrites any cell of this shape as a number that DuckDB can cast exactly."""
        if self.is_stored:
            return f"substr({cell}, 2)"
        if self.is_bare and mark == ".":
            return f"replace({cell}, ',', '')"
        if self.is_bare:
            return f"replace(replace({cell}, '.', ''), ',', '.')"
        if self.is_wide:
            cell = f"translate({cell}, '０１２３４５６７８９．，', '0123456789.,')"
        if self.unit[-1:].isdigit():
            cell = f"regexp_replace({cell}, 'm[23]', '')"
        kept = f"[^0-9{mark}eE+-]" if self.has_exponent else f"[^0-9{mark}]"
        text = f"replace(regexp_replace({cell}, {literal(kept)}, '', 'g'), ',', '.')"
        if self.has_exponent:
            text = f"ltrim({text}, '+-')"
        return "'-' || " * self.negative + text + f" || 'e{self.power}'" * bool(self.power)


def parse(cell: str) -> Number | None:
    if len(cell) > 80:
        return None
    stored = cell.startswith(STORED)
    found = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell[stored:]).translate(_TYPOGRAPHY))
    if not found or re.search("[⁰-₟¹①-⓿]|(?<!m)[²³]", cell):
        return None
    signs = "".join(found[k] or "" for k in ("open", "sign", "inner", "early", "close"))
    body, unit = found["body"], found["before"] or found["after"] or ""
    if signs not in ("", "+", "-", "()") or (
        found["before"] and found["after"] not in (None, "元")
    ):
        return None
    if found["exponent"] and (unit or found["scale"] or found["close"]):
        return None
    digits = {
        mark: (sum(map(str.isdigit, parts["whole"])), len(parts["fraction"] or ""))
        for mark, pattern in _BODIES.items()
        if (parts := pattern.fullmatch(body)) and not (stored and mark == ",")
    }
    if not digits:
        return None
    return Number(
        digits,
        negative=signs in ("-", "()"),
        power=_POWERS.get(found["scale"], 0),
        unit=_SAME_UNIT.get(unit, unit),
        has_exponent=bool(found["exponent"]),
        is_stored=stored,
        is_bare=bool(re.fullmatch(r"-?[0-9.,]+", cell)),
        is_code=bool(re.fullmatch(r"0\d+(\.\d+)?|\+[\d ]{9,}", cell)),
        is_wide=bool(re.search("[０-９．，]", cell)),
    )
