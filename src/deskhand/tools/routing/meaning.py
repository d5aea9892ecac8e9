"""Ranks by meaning: all texts by their mean vectors, then the best again, token by token."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deskhand.tools.routing.encoder import Encoder, Vectors
from deskhand.tools.routing.texts import ends_of
from deskhand.tools.routing.vectors import Packed

_QUERY_CHARS, _QUERY_CHARS_WIDE = 560, 180  # what fits the encoder; a hanzi is most of a token
_SECOND_LOOK = 20
_KEYWORD_WEIGHT = 0.005  # of a BM25 score, beside a cosine


class MeaningIndex:
    def __init__(self, encoder: Encoder, texts: Sequence[Packed]) -> None:
        self._encoder, self._texts = encoder, texts
        means = _unit(np.array([rows.mean(axis=0) for rows in texts]))
        self._means = _unit(means - means.mean(axis=0))  # what all tools share tells none apart

    def ranked(self, query: str, keyword_scores: Sequence[float]) -> list[int]:
        """The places of all the texts, best first."""
        is_wide = len(query.encode(errors="replace")) > 2 * len(query)
        rows = self._encoder.encode(ends_of(query, _QUERY_CHARS_WIDE if is_wide else _QUERY_CHARS))
        keywords = _KEYWORD_WEIGHT * np.array(keyword_scores)
        # einsum stays on this thread, where `@` would wake a pool that costs more than the sum.
        whole = np.einsum("td,d->t", self._means, _unit(rows.mean(axis=0)))
        order = np.argsort(-(whole + keywords), kind="stable")
        best = order[:_SECOND_LOOK]
        scores = (whole[best] + self._by_token(rows, best)) / 2 + keywords[best]
        order[:_SECOND_LOOK] = best[np.argsort(-scores, kind="stable")]
        return list(order.tolist())

    def _by_token(self, rows: Vectors, places: NDArray[np.intp]) -> Vectors:
        """How well each token of the query is met. A longer vector marks a weightier token."""
        weights, query = np.square(rows).sum(axis=1) + 1e-9, _unit(rows)
        nearest = [
            np.einsum("qd,td->qt", query, _unit(self._texts[place])).max(axis=1) for place in places
        ]
        return np.asarray(np.average(nearest, axis=1, weights=weights), np.float32)


def _unit(vectors: NDArray[Any]) -> Vectors:
    floats = vectors.astype(np.float32)
    return np.asarray(floats / (np.linalg.norm(floats, axis=-1, keepdims=True) + 1e-9))
