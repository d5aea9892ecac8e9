"""The job that puts a model in the cache: the publisher's GGUF, or else a conversion."""

import errno
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import httpx2
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

from deskhand.core.errors import SetupError
from deskhand.core.http import AUTHORITY_FIX
from deskhand.core.secrets import one_line
from deskhand.models.local.cache import model_file, publish, work_folder
from deskhand.models.local.catalog import LocalSpec
from deskhand.models.local.convert import convert
from deskhand.models.local.jobs import hub
from deskhand.models.local.jobs.link import Link, run

_CONVERTED_SHARE = 0.35  # of the 16-bit weights' size, a little above what the catalog's come to
_HUB = one_line(constants.ENDPOINT)
_MIRROR = "set HF_ENDPOINT to a mirror (in mainland China, https://hf-mirror.com)"
_OTHER_DISK = "set DESKHAND_MODEL_CACHE to another folder"


@dataclass(frozen=True)
class _Offer:
    """A model that the hub will serve."""

    spec: LocalSpec
    files: list[hub.HubFile]
    needs_conversion: bool


def fetch(link: Link, choices: list[dict[str, Any]], folder: str) -> None:
    """Fetch the first of the choices that the hub serves."""
    hub.connect()
    try:
        offer = _first_offer(link, [LocalSpec(**fields) for fields in choices])
        _install_once(link, offer, Path(folder))
    except OfflineModeIsEnabled:
        raise SetupError(
            "The local model isn't cached yet, and HF_HUB_OFFLINE forbids a download. "
            "Unset it, or give the path of a .gguf file as the model."
        ) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, hub.BadReply) as error:
        fix = f"Check the network, or {_MIRROR}. A partial download is resumed."
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            fix = f"Its certificate is untrusted. {AUTHORITY_FIX}"
        raise SetupError(
            f"Can't download the local model from {_HUB} ({_cause(error)}). {fix}"
        ) from None
    except OSError as error:
        fix = "Free some space" if error.errno == errno.ENOSPC else "Check the folder"
        raise SetupError(
            f"Can't write the model to {folder!r} ({_cause(error)}). {fix}, or {_OTHER_DISK}."
        ) from None
    link.result(name=offer.spec.name)


def _first_offer(link: Link, choices: list[LocalSpec]) -> _Offer:
    link.progress("Looking for the model on the hub")
    refusal = "no source"
    for spec in choices:
        for converted in (False, True):
            try:
                if not converted and spec.gguf:
                    return _Offer(spec, [hub.find_file(*spec.gguf)], converted)
                if converted and spec.weights:
                    return _Offer(spec, hub.find_weights(spec.weights), converted)
            except HfHubHTTPError as error:
                if not hub.is_refusal(error):
                    raise
                refusal = _cause(error)
    raise SetupError(
        f"{_HUB} doesn't serve {' or '.join(spec.name for spec in choices)} ({refusal}). "
        f"Choose another model or a .gguf file, or {_MIRROR}."
    )


def _install_once(link: Link, offer: _Offer, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    path = model_file(offer.spec, folder)
    lock = filelock.FileLock(path.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        link.progress(f"Waiting for another download of {offer.spec.title}")
        lock.acquire()
    try:
        if not path.is_file():
            _install(link, offer, path)
    finally:
        lock.release()


def _install(link: Link, offer: _Offer, path: Path) -> None:
    work = work_folder(path)
    work.mkdir(exist_ok=True)
    converted = work / "converted.part"
    converted.unlink(missing_ok=True)
    _announce(link, offer, work)
    _each_file(link, f"Downloading {offer.spec.title}", hub.download, offer.files, work)
    _each_file(link, f"Checking {offer.spec.title}", hub.verify, offer.files, work)
    if offer.needs_conversion:
        sources = {file.name: file.partial(work) for file in offer.files}
        on_tensor = partial(link.progress, f"Converting {offer.spec.title}", unit="tensors")
        convert(sources, converted, offer.spec, on_tensor)
    publish(converted if offer.needs_conversion else offer.files[0].partial(work), path)


def _announce(link: Link, offer: _Offer, work: Path) -> None:
    """Say how much is coming, unless it wouldn't fit."""
    total = sum(file.size for file in offer.files)
    missing = total - sum(file.bytes_held(work) for file in offer.files)
    output = round(total * _CONVERTED_SHARE) if offer.needs_conversion else 0
    free = shutil.disk_usage(work).free
    if missing + output > free:
        raise SetupError(
            f"{offer.spec.title} needs {_size(missing + output)} in {str(work.parent)!r}, "
            f"which has {_size(free)} free. Free some space, or {_OTHER_DISK}."
        )
    amount = _size(total) if missing == total else f"{_size(missing)} left of {_size(total)}"
    then = f" It is then converted, and up to {_size(output)} is kept." if output else ""
    link.notice(f"Downloading {offer.spec.title} ({amount}) to {work.parent}, once.{then}")


def _each_file(
    link: Link,
    message: str,
    action: Callable[[hub.HubFile, Path, Callable[[int], None]], None],
    files: list[hub.HubFile],
    work: Path,
) -> None:
    """Apply an action to each file, and report it as one task."""
    total, finished = sum(file.size for file in files), 0

    def on_bytes(count: int) -> None:
        link.progress(message, finished + count, total, "bytes")

    for file in files:
        action(file, work, on_bytes)
        finished += file.size
    on_bytes(0)


def _cause(error: Exception) -> str:
    if isinstance(error, HfHubHTTPError):
        return f"HTTP {error.response.status_code}"
    return one_line(str(error) or type(error).__name__, 120)


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


if __name__ == "__main__":
    run(fetch)
