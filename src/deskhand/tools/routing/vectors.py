"""The tools' embeddings, kept on disk so that each description is encoded once."""

import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from deskhand.core.events import Progress
from deskhand.core.model import Emit
from deskhand.tools.routing.encoder import Encoder

#: A row for each token, scaled to fill a byte. Only directions matter.
Packed = NDArray[np.int8]

_REPORT_EVERY = 100


def encoded(texts: Sequence[str], encoder: Encoder, folder: Path, report: Emit) -> list[Packed]:
    """A cache that can't be read or written only costs time."""
    keys = [hashlib.sha256(ascii((encoder.identity, text)).encode()).digest() for text in texts]
    known: dict[bytes, Packed] = {}
    with suppress(OSError, sqlite3.Error, ValueError), closing(_open(folder)) as cache:
        for key in keys:
            for width, data in cache.execute(
                "SELECT width, data FROM vectors WHERE key = ?", [key]
            ):
                known[key] = np.frombuffer(data, np.int8).reshape(-1, width)
    missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
    for done, (key, text) in enumerate(missing.items(), 1):
        rows = encoder.encode(text)
        known[key] = np.rint(rows * (127 / (np.abs(rows).max() or 1))).astype(np.int8)
        if len(missing) > _REPORT_EVERY and (done % _REPORT_EVERY == 0 or done == len(missing)):
            report(Progress("Indexing the tools", done, len(missing), "tools"))
    if missing:
        with suppress(OSError, sqlite3.Error), closing(_open(folder)) as cache, cache:
            new = ((key, known[key].shape[1], known[key].tobytes()) for key in missing)
            cache.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", new)
    return [known[key] for key in keys]


def _open(folder: Path) -> sqlite3.Connection:
    folder.mkdir(parents=True, exist_ok=True)
    cache = sqlite3.connect(folder / "vectors.sqlite")
    try:
        cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, width, data)")
    except sqlite3.Error:
        cache.close()
        raise
    return cache
