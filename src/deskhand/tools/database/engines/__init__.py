"""Finds the engine for a source. To add one, write its module and list it in `_MODULES`."""

import os
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import PurePath

from deskhand.core.errors import SetupError
from deskhand.tools.database.engines.base import Engine

# By URL scheme. Each module has `open_source(location, tables)`, and is imported on first use.
_MODULES = {"sqlite": "sqlite"}

_SCHEME = re.compile(r"\s*([a-z][a-z0-9]+)[\w+:]*://", re.IGNORECASE)
_DATA_FILES = {".csv", ".tsv", ".xlsx", ".xls", ".json", ".jsonl", ".ndjson", ".parquet"}
_SUPPORTED = "Give the path of an SQLite file, or a URL such as sqlite:///shop.db."


def open_engine(source: str | os.PathLike[str], tables: Sequence[str] | None) -> Engine:
    location = os.fspath(source) if isinstance(source, os.PathLike) else str(source)
    url = _SCHEME.match(location)
    scheme = url[1].lower() if url else "sqlite"
    if scheme not in _MODULES:
        raise SetupError(f"{scheme} databases aren't supported. {_SUPPORTED}")
    if not url and (suffix := PurePath(location).suffix.lower()) in _DATA_FILES:
        raise SetupError(f"{suffix} files aren't supported. {_SUPPORTED}")
    engine: Engine = import_module(f"{__name__}.{_MODULES[scheme]}").open_source(location, tables)
    return engine
