"""Ranks tools against a text: by its words, and by its meaning if there is an embedding model."""

import re
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from deskhand.core import ranking, secrets
from deskhand.core.events import Notice
from deskhand.core.model import Emit
from deskhand.core.tool import Tool
from deskhand.tools.routing.hub import Source
from deskhand.tools.routing.texts import NAME, ends_of, text_of

if TYPE_CHECKING:
    from deskhand.tools.routing.meaning import MeaningIndex

_MAX_RANKED = 100
_ROOT_CHARS = 5
_EXACT_WEIGHT = 0.25
_NO_PLAIN_WORD = re.compile(r"_|[a-z][A-Z]|-.*-")


class Ranker:
    """Call `load` first. It may block, and any thread may use it."""

    def __init__(self, tools: Sequence[Tool], source: Source | None) -> None:
        self.tools, self._source = tools, source
        self._named = {tool.name: place for place, tool in enumerate(tools)}
        self._meaning: MeaningIndex | None = None
        self._loading, self._is_loaded = threading.Lock(), False

    @property
    def has_embeddings(self) -> bool:
        return self._meaning is not None

    def load(self, report: Emit) -> None:
        with self._loading:
            if self._is_loaded:
                return
            texts = [text_of(tool) for tool in self.tools]
            self._roots, self._exact = ranking.Index(texts, _roots), ranking.Index(texts)
            if self._source is not None:
                self._meaning = _meaning_of(texts, self._source, report)
            self._is_loaded = True

    def ranked(self, query: str) -> list[Tool]:
        """Best first. With no embeddings, only tools that share a word with the query."""
        query = ends_of(query, ranking.MAX_QUERY_CHARS).strip()
        both = zip(self._roots.scores(query), self._exact.scores(query), strict=True)
        scores = [root + _EXACT_WEIGHT * exact for root, exact in both]
        if self._meaning is not None and query:
            places = self._meaning.ranked(query, scores)
        else:
            places = ranking.best_first(scores)
        spelled = (n for n in NAME.findall(query) if n == query or _NO_PLAIN_WORD.search(n))
        named = [self._named[name] for name in spelled if name in self._named]
        return [self.tools[place] for place in dict.fromkeys([*named, *places[:_MAX_RANKED]])]


def _roots(text: str) -> list[str]:
    """The start of each word, by which `translate` meets `translation`."""
    return [word if word.isdigit() else word[:_ROOT_CHARS] for word in ranking.stems(text)]


def _meaning_of(texts: Sequence[str], source: Source, report: Emit) -> "MeaningIndex | None":
    try:
        from deskhand.tools.routing.encoder import Encoder
        from deskhand.tools.routing.meaning import MeaningIndex
        from deskhand.tools.routing.vectors import encoded

        encoder = Encoder(*source.files(report))
        return MeaningIndex(encoder, encoded(texts, encoder, source.cache, report))
    except Exception as error:  # the hub, onnxruntime and tokenizers share no narrower class
        report(
            Notice(
                f"Tools are chosen by keywords alone, because the embedding model {source.name} "
                f"couldn't be loaded: {secrets.one_line(str(error)).rstrip('.')}. "
                "The setting router_embeddings takes another model, a folder, or off."
            )
        )
        return None
