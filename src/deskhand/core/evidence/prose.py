"""What has digits and is no figure: links, code, list markers and names."""

import re
from collections.abc import Iterator

from deskhand.core.evidence.reading import MEASURE_WORDS, Amount

_ADDRESS = re.compile(
    r"(?:\bhttps?://|\bwww\.)[!#-&(*-;=?-{}~]+|(?<![\w.+-])[\w.+-]{1,64}@[\w.-]+"
    r"|(?<![\w./-])[\w./-]{1,200}\.(?:png|svg|csv|xlsx?|json|parquet|pdf|txt|db|py|html?|md)\b"
    r"|\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b",
    re.ASCII,
)
# A fence that says it holds data is read, and so is a number alone in backticks.
_CODE = re.compile(
    r"```(?P<data>(?:json|csv|te?xt|plaintext|markdown|md|output)\b)?.*?(?:```|\Z)"
    r"|`(?:(?P<number>[-+$¥€£]?\d[\d,.:/ -]*(?:[%万亿元]| [a-z]+)?)|[^`\n]+)`",
    re.DOTALL,
)
_POINTER = re.compile(
    r"\[\^?\d{1,2}(?:, ?\d{1,2})*\]|【\d{1,2}】|#\d+\b"
    r"|\b(?:no\.|step|figure|option) ?\d{1,2}\b(?![.,]\d)"
    r"|第 ?\d+(?![\d.,])|步骤 ?\d+",
    re.IGNORECASE | re.ASCII,
)
_MARKER = re.compile(
    r"(?:^(?P<opens>[ \t>#*-]{0,12})|(?<=[:;：；。，])|(?<=[:;,.] )|(?<=and ))"
    r"[(（]?(?P<number>\d{1,3})(?:[)）、]|\.(?!\d))(?=[ *]*\S)",
    re.MULTILINE,
)
_RANKED = re.compile(
    r"^\| *(?:#|no\.?|rank|ranking|序号|排名|名次) *\|.*(?:\n\|.*)+", re.IGNORECASE | re.MULTILINE
)
_RANK = re.compile(r"(?<=^\|)[ *]*\d+[ *]*(?=\|)", re.MULTILINE)

_WORD_BEFORE = re.compile(r"(?:(?<![A-Za-z])[A-Za-z]+|[\u4e00-\u9fff]{2})(?= ?\Z)")
_WORD_AFTER = re.compile(r"[ -]?([A-Za-z]+|[\u4e00-\u9fff]{2})")
_COUNTED = re.compile(
    r"\** ?(?:[多余]?[" + MEASURE_WORDS + r"]|小时|分钟|公[里斤]|[美欧日]元|°)"
    r"|\**[ -](?!(?:is|was|has|does|as|vs|plus|across|its|this|\w+ss|\w+us)\b)"
    r"(?:[a-z]+s|people|children|staff|yuan|in (?:stock|total)|sold|km|kg|unit|item|order|row)\b"
    r"|\** (?!(?:the|and|for|with|was|has|had|from|that)\b)[a-z]+(?:ed|ing|ive|al) [a-z]+s\b"
)
_NO_NAME = re.compile(
    r"(?i)total|sum|count|average|mean|median|m(?:in|ax)(?:imum)?|top|only|about|all|the|of|in|is"
    r"|are|age|aged|price|stock|quantity|qty|sold|sales|answer|result|high|low|over|under|and"
)


def blank(match: re.Match[str]) -> str:
    return "\0" * len(match[0])


def without_addresses(text: str) -> str:
    return _ADDRESS.sub(blank, text)


def without_markup(text: str) -> str:
    """Blanks out code, citations, ranks and list markers. Each character keeps its place."""
    text = _CODE.sub(lambda code: code[0] if code["data"] or code["number"] else blank(code), text)
    text = _RANKED.sub(lambda table: _RANK.sub(blank, table[0]), text)
    return without_markers(_POINTER.sub(blank, text))


def without_markers(text: str) -> str:
    """A marker counts up from 1, so the 16 of "16. That is all" stays."""
    numbers = {int(marker["number"]) for marker in _MARKER.finditer(text)}
    reached = 0

    def drop(marker: re.Match[str]) -> str:
        nonlocal reached
        number = int(marker["number"])
        if number > reached + 1 or (marker["opens"] is None and not {1, 2} <= numbers):
            return marker[0]
        reached = max(reached, number)
        return blank(marker)

    return _MARKER.sub(drop, text)


def counts_something(text: str, amount: Amount) -> bool:
    """Whether a noun or a unit follows, as in 15 orders and 15件."""
    return bool(_COUNTED.match(text, amount.end, amount.end + 40))


class Names:
    """Names with a number in them, each known by the number and the word on either side."""

    def __init__(self) -> None:
        self._known: set[tuple[str, str]] = set()
        self._last_words: set[str] = set()

    def learn(self, cell: str, amounts: list[Amount]) -> list[Amount]:
        """Take a stored value as a name, and return those of its numbers that are quantities."""
        if last := _word_before(cell, len(cell)):
            self._last_words.add(last)
        quantities = []
        for amount in amounts:
            pairs = list(_neighbours(cell, amount))
            is_titled = any(not "".join(pair).islower() for pair in pairs)
            is_plain = not (amount.is_percent or amount.is_money or counts_something(cell, amount))
            if is_titled and (amount.in_words or (is_plain and not amount.has_unit)):
                self._known.update((a.lower(), b.lower()) for a, b in pairs)
            else:
                quantities.append(amount)
        return quantities

    def hold(self, text: str, amount: Amount) -> bool:
        """Whether the number is part of a known name, or of what looks like one."""
        if amount.is_percent or amount.is_money:
            return False
        if any((a.lower(), b.lower()) in self._known for a, b in _neighbours(text, amount)):
            return True
        word, digits = _word_before(text, amount.start), text[amount.start : amount.end]
        if not re.fullmatch(r"\d\d?(?:\.\d\d?)?", digits) or not word.isascii() or word.islower():
            return False
        if not word or word in self._last_words or _NO_NAME.fullmatch(word):
            return False
        if word[0].islower():  # iPhone
            return True
        opening = text[max(amount.start - len(word) - 4, 0) : amount.start].rpartition(word)[0]
        is_mid_sentence = bool(re.search(r"[\w\"]\s?\Z", opening)) and "\n" not in opening
        goes_on = text[amount.end : amount.end + 1] not in ("", "\n")
        return is_mid_sentence and goes_on and not counts_something(text, amount)


def _word_before(text: str, place: int) -> str:
    word = _WORD_BEFORE.search(text, max(place - 24, 0), place)
    return word[0] if word else ""


def _neighbours(text: str, amount: Amount) -> Iterator[tuple[str, str]]:
    digits = text[amount.start : amount.end]
    if word := _word_before(text, amount.start):
        yield word, digits
    if after := _WORD_AFTER.match(text, amount.end):
        yield digits, after[1]
