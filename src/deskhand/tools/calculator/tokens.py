"""From text, as people and models write it, to tokens. Text with two readings is refused here."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

from deskhand.core.errors import ToolError
from deskhand.tools.calculator.functions import ALIASES, ANY_NUMBER, CONSTANTS, FUNCTIONS

MAX_CHARS = 100_000
BRACKETS = {"(": ")", "[": "]", "{": "}"}
UNITS = {"百": 10**2, "千": 10**3, "万": 10**4, "亿": 10**8}

# Not NFKC, which turns 2² into 22 and 2½ into 21⁄2.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "×✕✖·⋅∗÷∕⁄−–【】萬億", "******///--[]万亿"
)
_ONE_VALUE = range(1, 2)
_SPELLINGS = {"**": "^", "π": "pi", "、": ",", **ALIASES}
_TOKEN = re.compile(
    r"""
      (?P<date>(?:19|20)[0-9]{2}[-/](?:0[1-9]|1[0-2])[-/][0-3][0-9](?![0-9.]))
    | (?P<fraction>(?:[0-9]+\ ?)?[¼-¾⅐-⅞])
    | (?P<number>
        (?: (?:[1-9][0-9]{0,2}(?:,[0-9]{3})+(?![0-9]) | [0-9]+(?:_[0-9]+)*) (?:\.[0-9]*)?
          | \.[0-9]+ )
        (?:e[-+]?[0-9]+)? (?:\ ?[百千]?(?:万亿|万|亿) | \ ?[百千])? )
    | (?P<superscript>[⁺⁻]?[⁰¹²³⁴-⁹]+)
    | (?:(?:math|np|numpy|statistics)\.)? (?P<name>[a-wyz_][a-z_0-9]*)
    | (?P<times>(?<!\b0)x(?=\ ?[0-9.(]))
    | (?P<symbol>\*\* | // | !! | \S)
    """,
    re.VERBOSE,
)
_OPERAND = re.compile(r"\s*(?!of\b|x)[0-9a-z.(\[{√∛π]")
# A minus sign attached to anything but another percentage, as in 10%-5%.
_NEGATIVE_OPERAND = re.compile(r" ?-(?![0-9.]+(?:%(?![0-9(])| %(?! ?[-0-9(])))\S")


class Token(NamedTuple):
    """`kind` is a group of `_TOKEN` for a literal, and otherwise the name or symbol itself."""

    kind: str
    text: str


def tokenize(expression: str) -> list[Token]:
    if len(expression) > MAX_CHARS:
        raise ToolError(f"The expression is over {MAX_CHARS:,} characters. Split it into parts.")
    text = " ".join(expression.translate(_PLAIN).lower().split()).rstrip("=? ").lstrip("= ")
    tokens: list[Token] = []
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        word = match[kind]
        if kind == "date":
            raise ToolError(f"{word} looks like a date. If it is arithmetic, put spaces in it.")
        if kind in ("name", "symbol"):
            is_name, kind = kind == "name", _SPELLINGS.get(word, word)
            if is_name and not (kind in FUNCTIONS or kind in CONSTANTS or kind == "of"):
                raise ToolError(
                    f"Unknown name {word[:30]!r}. Write arithmetic only, with numbers, pi, e "
                    f"and these functions: {', '.join(FUNCTIONS)}."
                )
        if kind == "%" and _is_modulo(text, match.start(), tokens):
            kind = "mod"
        elif kind == "," and text.startswith(", ", match.start()):
            word = ", "
        elif kind == "superscript":
            word = unicodedata.normalize("NFKC", word).translate(_PLAIN)
        tokens.append(Token(kind, word))
    return _resolve_commas(tokens)


def _is_modulo(text: str, position: int, before: list[Token]) -> bool:
    spaced_before = text[position - 1 : position] == " "
    spaced_after = text.startswith(" ", position + 1)
    if _OPERAND.match(text, position + 1):
        if spaced_before or not spaced_after:
            return True
    elif not _NEGATIVE_OPERAND.match(text, position + 1):
        return False
    elif spaced_before:
        return True
    elif len(before) > 1 and before[-2].kind in ("*", "/"):  # 200*15%-10
        return False
    raise ToolError("This % is ambiguous. Write mod(a, b) for a remainder, or a/100 for a percent.")


@dataclass
class _Bracket:
    """An open bracket: how many values it may hold, and where the commas directly inside it are."""

    arity: range
    commas: list[int] = field(default_factory=list)
    grouped_numbers: list[int] = field(default_factory=list)


def _resolve_commas(tokens: list[Token]) -> list[Token]:
    """Split a number such as 2,100 where it is really two arguments."""
    brackets = [_Bracket(_ONE_VALUE)]
    to_split: set[int] = set()
    for index, (kind, text) in enumerate(tokens):
        if kind in BRACKETS:
            previous = tokens[index - 1].kind if index else ""
            if kind != "(":
                arity = ANY_NUMBER
            elif previous in FUNCTIONS:
                arity = FUNCTIONS[previous].arity
            else:  # a group, or the tuple in sum((1,200))
                arity = brackets[-1].arity if previous == "(" else _ONE_VALUE
            brackets.append(_Bracket(arity))
        elif kind in BRACKETS.values() and len(brackets) > 1:
            closed = brackets.pop()
            if closed.grouped_numbers and _separates_arguments(closed, tokens):
                to_split.update(closed.grouped_numbers)
        elif kind == ",":
            brackets[-1].commas.append(index)
        elif "," in text:
            brackets[-1].grouped_numbers.append(index)
    resolved = []
    for index, token in enumerate(tokens):
        if index in to_split:
            parts = re.split("(,)", token.text)
            resolved += [Token("," if part == "," else "number", part) for part in parts]
        else:
            resolved.append(token)
    return resolved


def _separates_arguments(bracket: _Bracket, tokens: list[Token]) -> bool:
    arity, count = bracket.arity, len(bracket.commas) + 1
    numbers = [tokens[index].text for index in bracket.grouped_numbers]
    groups = [group for number in numbers for group in number.split(",")[1:]]
    if count + len(groups) not in arity:
        return False
    as_arguments = not any(group.startswith("0") for group in groups)
    # Whoever writes 5,30 puts no space after commas, and nobody asks for the max of one number.
    unspaced = any(tokens[index].text == "," for index in bracket.commas) or (
        as_arguments and arity == ANY_NUMBER and count == 1
    )
    if as_arguments == (count in arity and not unspaced):
        raise ToolError(
            f"The commas in {numbers[0][:30]} are ambiguous. "
            "Leave out thousands separators, and put a space after each comma between arguments."
        )
    return as_arguments
