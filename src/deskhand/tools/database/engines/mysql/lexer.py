"""Splits SQL as the server does in our sql_mode, and refuses text that can be read two ways."""

import re
from typing import NamedTuple

from deskhand.core.errors import ToolError

_LETTER = r"[0-9A-Za-z_$\x80-\U0010ffff]"
_LEXEME = re.compile(
    rf"""
      (?P<space>[ \t\n\r\f\v]+)
    | (?P<comment>(?:\#|--(?=[\x00-\x20\x7f]|\Z))[^\n]*|/\*.*?\*/)
    | (?P<string>'(?:[^'\\]|\\.|'')*+'|"(?:[^"\\]|\\.|"")*+")
    | (?P<quoted>`(?:[^`]|``)*+`)
    | (?P<unclosed>['"`]|/\*)
    | (?P<number>
        (?:[0-9]+\.[0-9]*|(?<!{_LETTER})\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)
    | (?P<word>{_LETTER}+)
    | (?P<mark>\|\||.)
    """,
    re.VERBOSE | re.DOTALL,
)
# Straight after `name.`, a keyword or a number is a name too.
_AFTER_DOT = re.compile(rf"(?P<name>{_LETTER}+)")
_ACTIVE_COMMENT = re.compile(r"/\*(?:[!+]|M!)")


class Lexeme(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def name(self) -> str:
        """The name that this could be, or nothing."""
        if self.kind == "quoted":
            return self.text[1:-1].replace("``", "`")
        return self.text if self.kind in ("word", "name") else ""

    @property
    def symbol(self) -> str:
        """The keyword, in lower case, or the punctuation that this could be, or nothing."""
        return self.text.lower() if self.kind in ("word", "mark") else ""


def lex(sql: str) -> list[Lexeme]:
    """All but spaces and comments."""
    lexemes: list[Lexeme] = []
    position = 0
    while position < len(sql):
        is_part = sql[position - 1] == "." and _ends_in_name_and_dot(lexemes, position)
        found = (is_part and _AFTER_DOT.match(sql, position)) or _LEXEME.match(sql, position)
        assert found
        lexeme, position = Lexeme(found.lastgroup or "", found[0], position), found.end()
        _check(lexeme, sql[position : position + 2])
        if lexeme.kind not in ("space", "comment"):
            lexemes.append(lexeme)
    return lexemes


def without_comments(lexemes: list[Lexeme]) -> str:
    """The same SQL, with each lexeme in its place and only spaces between them."""
    pieces, end = [], 0
    for lexeme in lexemes:
        pieces += [" " * (lexeme.start - end), lexeme.text]
        end = lexeme.start + len(lexeme.text)
    return "".join(pieces)


def _ends_in_name_and_dot(lexemes: list[Lexeme], position: int) -> bool:
    if len(lexemes) < 2 or lexemes[-1].text != "." or not lexemes[-2].name:
        return False
    return lexemes[-2].start + len(lexemes[-2].text) + 1 == position


def _check(lexeme: Lexeme, following: str) -> None:
    kind, text, _ = lexeme
    if kind == "unclosed":
        raise ToolError("A quote or a comment isn't closed. Correct the SQL.")
    if kind == "comment" and _ACTIVE_COMMENT.match(text):
        raise ToolError("The server would run what is in a /*! or /*+ comment. Leave it out.")
    if kind == "number" and _AFTER_DOT.match(following):
        raise ToolError(f"Put a space after {text[:40]}, or backticks around a name.")
    # Before a comment, two minus signs would become one themselves once that is blanked.
    if text == "-" and following[:1] == "-" and following[1:] not in "0123456789(":
        raise ToolError("Here -- starts a comment only before a space. Put one after it.")
    if lexeme.symbol == "||":
        raise ToolError("Here || doesn't join text. Write CONCAT(a, b), or OR for a condition.")
    is_bare = kind in ("word", "name", "mark")
    if is_bare and (odd := next((c for c in text if c in "\\{}" or not c.isprintable()), "")):
        raise ToolError(f"The SQL has the character {odd!a} outside quotes. Take it out.")
