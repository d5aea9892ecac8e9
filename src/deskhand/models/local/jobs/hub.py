"""Finds files on the model hub, and downloads them so that a later run can resume."""

import hashlib
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import httpx2
from huggingface_hub import (
    HfApi,
    constants,
    get_hf_file_metadata,
    get_session,
    hf_hub_url,
    set_client_factory,
)
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from deskhand.core.errors import SetupError
from deskhand.core.http import proxy_for, ssl_context

_REFUSALS = {401, 403, 404, 410, 451}
_FRUITLESS_TRIES = 3
_RETRY_SECONDS = 0.5
_BLOCK_BYTES = 2**20
_NEEDED_TO_CONVERT = re.compile(
    r"model(-\d+-of-\d+)?\.safetensors|(config|tokenizer|tokenizer_config)\.json|chat_template\.jinja"
)
# The models are public, so a saved login isn't sent (perhaps to a mirror). HF_TOKEN is deliberate.
_TOKEN = None if os.environ.get("HF_TOKEN") else False


class BadReply(Exception):
    """Something answered, but not as a model hub does."""


@dataclass(frozen=True)
class HubFile:
    name: str
    url: str
    size: int
    etag: str

    def partial(self, folder: Path) -> Path:
        """Named after the content, so that a file which changed on the hub starts afresh."""
        return folder / f"{self.name}.{hashlib.sha256(self.etag.encode()).hexdigest()[:16]}.part"

    def bytes_held(self, folder: Path) -> int:
        partial = self.partial(folder)
        return min(partial.stat().st_size, self.size) if partial.exists() else 0


class _Routes(httpx2.BaseTransport):
    """Picks the proxy for each request, since a download is redirected to another host."""

    def __init__(self) -> None:
        self._transports: dict[str | None, httpx2.HTTPTransport] = {}

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(str(request.url))
        if proxy not in self._transports:
            trust = ssl_context()
            tls = trust if proxy and proxy.startswith("https:") else None
            through = httpx2.Proxy(proxy, ssl_context=tls) if proxy else None
            self._transports[proxy] = httpx2.HTTPTransport(verify=trust, proxy=through)
        return self._transports[proxy].handle_request(request)


def connect() -> None:
    """Give the hub client the proxies and authorities that Deskhand's other requests use."""

    def check_online(request: httpx2.Request) -> None:
        if constants.is_offline_mode():
            raise OfflineModeIsEnabled

    set_client_factory(
        lambda: httpx2.Client(
            transport=_Routes(),
            event_hooks={"request": [check_online]},
            follow_redirects=True,
            timeout=None,
        )
    )


def is_refusal(error: HfHubHTTPError) -> bool:
    return error.response.status_code in _REFUSALS


def find_file(repository: str, name: str, revision: str | None = None) -> HubFile:
    url = hf_hub_url(repository, name, revision=revision)
    found = get_hf_file_metadata(url, token=_TOKEN)
    if not found.etag or found.size is None:
        raise BadReply(f"no size or checksum for {name}")
    return HubFile(name, url, found.size, found.etag)


def find_weights(repository: str) -> list[HubFile]:
    """The files that a conversion reads, all of one revision."""
    try:
        info = HfApi(token=_TOKEN).model_info(repository, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except (ValueError, TypeError, KeyError):
        raise BadReply(f"no list of files for {repository}") from None
    names = [file.rfilename for file in info.siblings or ()]
    if not any(name.endswith(".safetensors") for name in names):
        raise BadReply(f"no weights in {repository}")
    return [find_file(repository, n, info.sha) for n in names if _NEEDED_TO_CONVERT.fullmatch(n)]


def download(file: HubFile, folder: Path, on_bytes: Callable[[int], None]) -> None:
    """Complete `file.partial(folder)`. The hub client's own download can't resume a killed run."""
    file.partial(folder).touch()
    fruitless = 0
    while (held := file.bytes_held(folder)) < file.size:
        failure: Exception = BadReply(f"{file.name} ends early")
        try:
            _append(file, file.partial(folder), held, on_bytes)
        except httpx2.HTTPError as error:
            failure = error
        fruitless = 0 if file.bytes_held(folder) > held else fruitless + 1
        if fruitless == _FRUITLESS_TRIES:
            raise failure
        time.sleep(_RETRY_SECONDS * fruitless)


def _append(file: HubFile, partial: Path, held: int, on_bytes: Callable[[int], None]) -> None:
    headers = build_hf_headers(token=_TOKEN) | {"Accept-Encoding": "identity"}
    if held:
        headers["Range"] = f"bytes={held}-"
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with get_session().stream("GET", file.url, headers=headers, timeout=timeout) as response:
        hf_raise_for_status(response)
        resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        with partial.open("rb+") as out:
            out.seek(held if resumed else 0)
            for chunk in response.iter_bytes():
                out.write(chunk)
                if out.tell() > file.size:
                    return  # `verify` refuses it
                on_bytes(out.tell())


def verify(file: HubFile, folder: Path, on_bytes: Callable[[int], None]) -> None:
    """Check a download. Its ETag is a SHA-256 for large files and Git's hash for small ones."""
    partial = file.partial(folder)
    digest = hashlib.sha1(b"blob %d\0" % file.size) if len(file.etag) == 40 else hashlib.sha256()
    with partial.open("rb") as data:
        while block := data.read(_BLOCK_BYTES):
            digest.update(block)
            on_bytes(data.tell())
    is_hash = re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", file.etag)
    if partial.stat().st_size != file.size or (is_hash and digest.hexdigest() != file.etag):
        partial.unlink()
        raise SetupError(
            f"{file.name} arrived damaged and was deleted. "
            "Ask again, or set HF_ENDPOINT to another mirror."
        )
