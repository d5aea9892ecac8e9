"""What a text could mean to a receiver who undoes a common encoding."""

import base64
import codecs
import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from urllib.parse import unquote

from deskhand.core.privacy.numerals import amounts

_LAYERS = 3
_ESCAPE = re.compile(r"(?:\\u|%u|U\+)([\da-fA-F]{4})|\\x([\da-fA-F]{2})")
_HEX_SPACING = re.compile(r"(?i)0x|\\x|(?<=[\da-f])[ :,-]+(?=[\da-f])")
_NAMED_DIGITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
_NAMED_DIGIT = re.compile(rf"(?ai)\b(?:{'|'.join(_NAMED_DIGITS)})\b")
_CHINESE_DIGITS = str.maketrans("〇零一幺二三四五六七八九", "001123456789")


def readings(text: str) -> list[str]:
    """The text itself first. Encodings may be stacked, up to three deep."""
    found = layer = [unicodedata.normalize("NFKC", text)]
    for _ in range(_LAYERS):
        decoded = dict.fromkeys(each for outer in layer for each in _decoded(outer) if each)
        layer = [each for each in decoded if each not in found]
        found = found + layer
    return [*found, *(other for each in found for other in _respelt(each))]


def _decoded(text: str) -> Iterator[str]:
    yield _ESCAPE.sub(lambda code: chr(int(code[1] or code[2], 16)), html.unescape(unquote(text)))
    plain_base64 = text.translate(str.maketrans("-_", "+/"))
    runs = re.findall(r"[A-Za-z\d]{4,}", text) + re.findall(r"[A-Za-z\d+/]{8,}", plain_base64)
    yield _unpacked(runs, base64.b64decode, 4, "A")
    yield _unpacked(re.findall(r"[A-Z2-7]{7,}", text.upper()), base64.b32decode, 8, "A")
    yield _unpacked(
        re.findall(r"[\da-fA-F]{8,}", _HEX_SPACING.sub("", text)), bytes.fromhex, 2, "0"
    )


def _unpacked(runs: list[str], decode: Callable[[str], bytes], group: int, zero: str) -> str:
    """Try each start, since other letters may be stuck to the front. Keep what reads as text."""
    pieces = []
    for run in dict.fromkeys(runs):
        for digits in (run[start:] for start in range(group)):
            with suppress(ValueError):
                text = decode(digits + zero * (-len(digits) % group)).decode(errors="replace")
                pieces += re.findall(r"[^\x00-\x1f\x7f\ufffd]{4,}|[\u4e00-\u9fff]{2,}", text)
    return "\n".join(pieces)


def _respelt(text: str) -> Iterator[str]:
    yield text[::-1]
    yield codecs.encode(text, "rot13")
    yield " and ".join(amounts(text))
    digits = _NAMED_DIGIT.sub(lambda name: str(_NAMED_DIGITS.index(name[0].casefold())), text)
    yield digits.translate(_CHINESE_DIGITS)
