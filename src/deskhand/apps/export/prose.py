"""An answer's Markdown as HTML. Only its layout is taken: no tags, links or pictures."""

import html
import re
from collections.abc import Callable, Sequence

from markdown_it import MarkdownIt

from deskhand.apps.cli.inert import inert
from deskhand.core.figures import Figure

_MARKDOWN = MarkdownIt("zero", {"breaks": True}).enable(
    ["table", "fence", "blockquote", "hr", "list", "heading", "newline", "backticks", "emphasis"]
)
# What must come through unchanged is held back, and a numbered slot stands in for it.
SLOT = re.compile("\ue000(\\d+)\ue001")
# The stars of 2*3*4 and the lines of __init__ aren't emphasis.
_LITERAL = re.compile(r"[\ue000\ue001]|_+|(?<=[A-Za-z\d)])\*+(?=[A-Za-z\d(])")


def escaped(text: str) -> str:
    return html.escape(inert(text))


def slotted(answer: str, figures: Sequence[Figure]) -> tuple[str, list[Figure | str]]:
    """The answer with a `SLOT` for whatever Markdown must not touch, and what each stands for."""
    held: list[tuple[int, int, Figure | str]] = [(f.start, f.end, f) for f in figures]
    held += [(*match.span(), match[0]) for match in _LITERAL.finditer(answer)]
    held.sort(key=lambda piece: (piece[0], -piece[1]))
    source, position = [], 0
    for number, (start, end, _) in enumerate(held):
        if start >= position:
            source += [inert(answer[position:start]), f"\ue000{number}\ue001"]
            position = end
    return "".join([*source, inert(answer[position:])]), [piece for _, _, piece in held]


def prose(answer: str, figures: Sequence[Figure], show: Callable[[Figure], str]) -> str:
    """`show` gives a figure's HTML."""
    source, held = slotted(answer, figures)
    shown = [piece if isinstance(piece, str) else show(piece) for piece in held]
    tokens = _MARKDOWN.parse(source)
    for token in tokens:
        token.info = ""  # it would go into an attribute, slots and all
        if token.type.startswith("heading"):
            token.tag = "h4"
    page = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
    return SLOT.sub(lambda slot: shown[int(slot[1])], page)
