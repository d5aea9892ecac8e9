"""Fills an answer's template from real results, and alters one of its figures."""

import datetime
import re
import string
from decimal import Decimal

ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen"


def hanzi(number):
    for size, unit in ((10**4, "万"), (1000, "千"), (100, "百"), (10, "十")):
        if number >= size:
            high, low = divmod(number, size)
            rest = ("零" * (low < size // 10) + hanzi(low)) if low else ""
            return ("" if (high, unit) == (1, "十") else hanzi(high)) + unit + rest
    return "零一二三四五六七八九"[number]


def word(number):
    return dict(enumerate(ONES.split())).get(number, str(number))


def trimmed(number, places):
    return f"{number:.{places}f}".rstrip("0").rstrip(".")


SPELLINGS = {
    "million": lambda v: f"{v / 1e6:.2f} million",
    "k": lambda v: f"{trimmed(v / 1e3, 1)}k",
    "wan": lambda v: f"{trimmed(v / 1e4, 2)}万",
    "yi": lambda v: f"{v / 1e8:.2f}亿",
    "about": lambda v: f"{float(f'{v:.2g}'):,.0f}",
    "points": lambda v: f"{v:.1f}%",
    "drop": lambda v: f"{abs(v):.1f}%",
    "wide": lambda v: "".join(chr(ord(c) + 0xFEE0) for c in f"{v:.0f}"),
    "word": word,
    "hanzi": lambda v: hanzi(int(v)),
    "iso": str,
    "date": lambda v: f"{v:%B} {v.day}, {v.year}",
    "riqi": lambda v: f"{v.year}年{v.month}月{v.day}日",
}


def spell(value, spelling):
    return SPELLINGS[spelling](value) if spelling in SPELLINGS else format(value, spelling)


def pieces_of(template, values):
    """Each is its text, whether it is a figure, and the value and spelling of one from a step."""
    formatter, pieces = string.Formatter(), []
    for words, name, spelling, _ in formatter.parse(template):
        pieces += [(text, n % 2 == 1, None) for n, text in enumerate(re.split("[«»]", words))]
        if name is None:
            continue
        value = formatter.get_field(name, (), values)[0]
        if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value):
            value = datetime.date.fromisoformat(value)
        value = float(value) if isinstance(value, Decimal) else value
        is_figure = not isinstance(value, str)
        pieces.append((spell(value, spelling), is_figure, (value, spelling) if is_figure else None))
    return pieces


def altered(value, spelling, chance):
    """A wrong figure and its value, which may happen to equal another in the results."""
    while True:
        if isinstance(value, datetime.date):
            wrong = value + datetime.timedelta(chance.choice([-365, -30, -3, -1, 1, 2, 30, 365]))
        else:
            factor = 1 + chance.choice([-1, 1]) * chance.uniform(0.01, 0.4)
            step = chance.choice([-1, 1]) * 10 ** chance.randrange(len(str(int(abs(value)))))
            wrong = chance.choice([value * factor, value * factor, value + step, value * 10])
            wrong = round(wrong) if value == int(value) else round(wrong, 4 if value < 1 else 2)
            if wrong * value <= 0 or (spelling in ("word", "hanzi") and wrong < 2):
                continue
        if spell(wrong, spelling) != spell(value, spelling):
            return spell(wrong, spelling), wrong
