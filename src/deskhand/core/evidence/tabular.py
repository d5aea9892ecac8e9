"""What a Markdown table says of a figure in it: its heading's scale, and whether it is a total."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal

from deskhand.core.evidence.numerals import POWERS
from deskhand.core.evidence.reading import Amount

_TABLE = re.compile(r"^[ \t]*(\|.*)\n[ \t]*\|[-:| ]+$((?:\n[ \t]*\|.*)+)", re.MULTILINE)
_CELL = re.compile(r"(?<=\|)[^|\n]*")
_SCALE = re.compile(
    r"(?i:\b(thousand|million|billion)s?\b)|[(（/:：] ?([十百千]?[万亿]|千(?=元))"
    r"|\((?:[$¥€£]|[A-Z]{3} )?([kKMB])\)"
)
_CAPTION = re.compile(r"(?i)(?:单位[:：]|\bin (?:thousand|[mb]illion)s).{0,12}\s*\Z")
_LETTERS = {"k": 3, "m": 6, "b": 9}
_TOTAL = re.compile(r"(?i)\b(?:total|all|overall)\b|[合总共]计|全部")
_SHARE = re.compile(r"[ *]*(\d{1,3}(?:\.\d+)?) ?%[ *]*")


@dataclass(frozen=True, slots=True)
class _Cell:
    scale: int
    is_the_whole: bool


class Tables:
    def __init__(self, text: str) -> None:
        self._cells: dict[int, _Cell] = {}
        for table in _TABLE.finditer(text):
            caption = _CAPTION.search(text, max(table.start() - 40, 0), table.start())
            stated = _scale_of(caption[0]) if caption else 0
            scales = [_scale_of(heading) or stated for heading in _CELL.findall(table[1])]
            shares = [Decimal(0)] * len(scales)
            slack = [Decimal(0)] * len(scales)
            for row in re.compile(".+").finditer(text, *table.span(2)):
                is_total = bool(_TOTAL.search(row[0]))
                for place, cell in enumerate([*_CELL.finditer(text, *row.span())][: len(scales)]):
                    share = Decimal(match[1]) if (match := _SHARE.fullmatch(cell[0])) else None
                    adds_up = is_total and share == 100 and abs(shares[place] - 100) <= slack[place]
                    if share is not None:
                        shares[place] += share
                        slack[place] += Decimal(5).scaleb(int(share.as_tuple().exponent) - 1)
                    opening = len(cell[0]) - len(cell[0].lstrip(" *("))
                    self._cells[cell.start() + opening] = _Cell(scales[place], adds_up)

    def is_the_whole(self, amount: Amount) -> bool:
        """Whether it is the 100% under shares that do add up to that."""
        cell = self._cells.get(amount.start)
        return bool(cell and cell.is_the_whole)

    def scaled(self, amount: Amount) -> Amount | None:
        """As its heading has it read: 328.64 under "销售额（万元）" is 328.64万."""
        cell = self._cells.get(amount.start)
        if not (cell and cell.scale) or amount.scale or amount.is_percent:
            return None
        value, place = amount.value.scaleb(cell.scale), amount.place + cell.scale
        return replace(amount, value=value, place=place, scale=cell.scale)


def _scale_of(heading: str) -> int:
    if not (match := _SCALE.search(heading)):
        return 0
    word, hanzi, letter = match.groups()
    if hanzi:
        return sum(POWERS[unit] for unit in hanzi)
    return POWERS[word.lower()] if word else _LETTERS[letter.lower()]
