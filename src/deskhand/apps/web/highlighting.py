"""Code as a list of spans, for the page to colour."""

import itertools
from collections.abc import Container

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from deskhand.apps.web.shapes import Span, SpanKind

# A model names the language, and some lexers take very long over odd text.
_LANGUAGES = frozenset({"sql", "python", "py", "json"})
_MOST_CHARS = 20_000
_KINDS: tuple[tuple[Container[object], SpanKind], ...] = (
    (Keyword, "keyword"),
    (Operator.Word, "keyword"),
    (Name.Builtin, "function"),
    (Name.Function, "function"),
    (String, "string"),
    (Number, "number"),
    (Comment, "comment"),
    (Operator, "operator"),
)


def spans(code: str, language: str) -> list[Span]:
    """Their texts add up to exactly the code."""
    if language.lower() not in _LANGUAGES or len(code) > _MOST_CHARS:
        return [Span(kind="plain", text=code)]
    tokens = get_lexer_by_name(language).get_tokens_unprocessed(code)
    runs = itertools.groupby(tokens, lambda token: _kind(token[1]))
    return [Span(kind=kind, text="".join(token[2] for token in run)) for kind, run in runs]


def _kind(token_type: object) -> SpanKind:
    return next((kind for family, kind in _KINDS if token_type in family), "plain")
