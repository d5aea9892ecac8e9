"""Checks that stored conversations can be read, and that more can be written."""

import os
import shutil
from collections.abc import Iterator

from deskhand.apps.checkup.findings import Finding
from deskhand.store import SQLiteStore

_LITTLE_ROOM = 10_000_000


def check_store() -> Iterator[Finding]:
    store = SQLiteStore()
    count, size = store.check()
    folder = next(folder for folder in store.path.parents if folder.exists())
    places = [folder, store.path] if store.path.exists() else [folder]
    if not (folder.is_dir() and all(os.access(place, os.W_OK) for place in places)):
        problem = f"{store.path} can't be written, so no conversation is saved."
        yield Finding("store", "fault", f"{problem} Check its permissions, or set DESKHAND_HOME.")
    elif shutil.disk_usage(folder).free < _LITTLE_ROOM:
        yield Finding(
            "store", "warning", f"The disk of {store.path} is full, or nearly. Free some."
        )
    else:
        yield Finding("store", "ok", f"{count:,} stored, {size / 1e6:,.1f} MB: {store.path}")
