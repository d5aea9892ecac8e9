"""Starts local models, and shares one server for each model and context size."""

import atexit
import contextlib
import os
import shutil
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from secrets import token_urlsafe

from deskhand.core import secrets
from deskhand.core.errors import SetupError
from deskhand.core.events import Notice, Progress
from deskhand.core.settings import home
from deskhand.models.local.cache import cache_folder, cached_path, model_file, work_folder
from deskhand.models.local.catalog import CATALOG, LocalSpec
from deskhand.models.local.child import POLL_SECONDS, Child, ChildDied, Report, check_cancelled
from deskhand.models.local.failures import explain_failed_fetch, explain_failed_load
from deskhand.models.local.names import BEST, spec_for


@dataclass(frozen=True)
class LocalServer:
    """An OpenAI-compatible server on a loopback port."""

    spec: LocalSpec
    base_url: str
    api_key: str = field(repr=False)
    context_tokens: int
    """What the server really has: never more than the model was trained for."""
    process: Child = field(repr=False)
    identity: bytes = field(repr=False)
    """Differs whenever what this server saved might not suit another."""
    prefix_folder: Path = field(repr=False)
    prefixes_met: set[str] = field(default_factory=set, repr=False)

    def alive(self) -> bool:
        return self.process.alive()


@dataclass
class _Place:
    """The server for one model and context size. Whoever starts it holds the lock."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    server: LocalServer | None = None


_places: dict[tuple[Path, int], _Place] = {}


def start(
    name: str | LocalSpec,
    *,
    context_tokens: int | None,
    report: Report,
    cancelled: threading.Event,
) -> LocalServer:
    """Return the model's running server, after fetching and loading it if need be. Blocks."""
    if context_tokens is not None and not 0 < context_tokens < 2**31:
        raise SetupError(f"context_tokens can't be {context_tokens}. Try 8192.")
    spec = spec_for(name) if isinstance(name, str) else name
    if not spec.path and not cached_path(spec):
        spec = _fetch(list(CATALOG.values()) if name == BEST else [spec], report, cancelled)
    path, context = model_file(spec, cache_folder()), context_tokens or spec.context_tokens
    if not spec.path:
        # Done at every start, since a kill may come between finishing the file and tidying up.
        shutil.rmtree(work_folder(path), ignore_errors=True)
    place = _places.setdefault((path, context), _Place())
    with _holding(place.lock, cancelled):
        if place.server and not place.server.alive():
            place.server.process.stop()
            place.server = None
        if not place.server:
            if name == BEST:
                report(Notice(f"The local model is {spec.name} ({spec.title})."))
            place.server = _load(spec, path, context, report, cancelled)
        return place.server


def stop_all() -> None:
    """Stop every server and free its memory. The next `start` loads the model again."""
    for place in list(_places.values()):
        if place.server:
            place.server.process.stop()


def _fetch(choices: list[LocalSpec], report: Report, cancelled: threading.Event) -> LocalSpec:
    child = Child("fetch", {"choices": list(map(asdict, choices)), "folder": cache_folder()})
    try:
        fetched = child.result(report, cancelled)["name"]
    except ChildDied as death:
        raise explain_failed_fetch(death) from None
    child.stop()
    return next(spec for spec in choices if spec.name == fetched)


def _load(
    spec: LocalSpec, path: Path, context: int, report: Report, cancelled: threading.Event
) -> LocalServer:
    report(Progress(f"Loading {spec.title}"))
    key = token_urlsafe(32)
    secrets.remember(key)
    prefixes = home().absolute() / "prefixes"
    job = {"path": path, "name": spec.title, "context": context, "key": key, "prefixes": prefixes}
    child = Child("serve", job)
    try:
        ready = child.result(report, cancelled)
    except ChildDied as death:
        raise explain_failed_load(death, spec, path, context) from None
    identity = f"{path} {path.stat().st_mtime_ns} {context} {ready['runtime']}".encode(
        errors="replace"
    )
    address = f"{ready['address']}/v1"
    return LocalServer(spec, address, key, ready["context"], child, identity, prefixes)


@contextlib.contextmanager
def _holding(lock: threading.Lock, cancelled: threading.Event) -> Iterator[None]:
    while not lock.acquire(timeout=POLL_SECONDS):
        check_cancelled(cancelled)
    try:
        yield
    finally:
        lock.release()


atexit.register(stop_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_places.clear)
