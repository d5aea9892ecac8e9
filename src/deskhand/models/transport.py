"""One HTTP exchange with an OpenAI-compatible server."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from deskhand.core.errors import ModelError, SetupError
from deskhand.core.http import proxy_for
from deskhand.core.secrets import one_line
from deskhand.models import failures
from deskhand.models.completion import Completion
from deskhand.models.endpoint import Endpoint
from deskhand.models.failures import PassingError

MAX_REPLY_BYTES = 128 * 1024 * 1024
_CONNECT_SECONDS = 15
# What a server says when it gave up in the middle of a reply. The second is DeepSeek's.
_FAILED_FINISHES = ("error", "insufficient_system_resource")

#: Gets each new piece of text and of reasoning.
OnPiece = Callable[[str, str], None]


class Transport:
    """Keeps one run's connection alive between its requests."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._server = endpoint, failures.server_name(endpoint)
        self._was_reached = False
        self._proxy = proxy_for(endpoint.base_url)
        self._headers = {"Content-Type": "application/json"}
        if endpoint.api_key and urlsplit(endpoint.base_url).username is None:
            self._headers["Authorization"] = f"Bearer {endpoint.api_key}"
        self._headers |= {name.title(): value for name, value in endpoint.headers.items()}
        self._http = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(
                connect=min(_CONNECT_SECONDS, endpoint.timeout), sock_read=endpoint.timeout
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._http.close()

    async def complete(self, body: bytes, on_piece: OnPiece) -> Completion:
        completion = Completion()
        async with self._request("chat/completions", body) as response:
            if response.content_type == "text/event-stream":
                async for data in self._event_data(response):
                    self._absorb(completion, data, on_piece)
                if completion.finish_reason is None:
                    raise PassingError(f"{self._server} ended its stream before the reply did.")
            else:
                self._absorb(completion, await self._json_body(response), on_piece, whole=True)
        if completion.finish_reason in _FAILED_FINISHES:
            raise PassingError(f"{self._server} gave up on a reply ({completion.finish_reason}).")
        return completion

    async def only_model(self) -> str:
        """The id of the one model that the server has."""
        async with self._request("models", None) as response:
            body = await self._json_body(response)
        try:
            ids = [str(model["id"]) for model in json.loads(body)["data"] or ()]
        except (ValueError, LookupError, TypeError):
            raise self._not_the_api() from None
        if len(ids) != 1:
            raise SetupError(
                f"{self._server} has {len(ids)} models. Name one with "
                f"--model {self._endpoint.provider}/NAME. {one_line(', '.join(ids))}".strip()
            )
        return ids[0]

    @asynccontextmanager
    async def _request(
        self, path: str, body: bytes | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        address = urlsplit(self._endpoint.base_url)
        base = address.path.rstrip("/").removesuffix("/chat/completions")
        try:
            async with self._http.request(
                "GET" if body is None else "POST",
                address._replace(path=f"{base}/{path}").geturl(),
                data=body,
                headers=self._headers,
                proxy=self._proxy,
                # A redirect would carry the conversation to an address that nobody chose.
                allow_redirects=False,
            ) as response:
                self._was_reached = True
                if response.status >= 300:
                    text = (await self._body(response)).decode(errors="replace")
                    raise failures.from_status(
                        self._endpoint, response.status, text, response.headers
                    )
                yield response
        except (aiohttp.ClientError, OSError) as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> ModelError:
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            cause = one_line(str(getattr(error, "os_error", "timed out")), 150)
            message = f"{self._server} can't be reached ({cause})."
            # An address that never worked is most likely wrong, and waiting won't mend it.
            if self._was_reached and self._endpoint.provider != "local":
                return PassingError(message)
            return ModelError(f"{message} {failures.address_fix(self._endpoint)}")
        if isinstance(error, TimeoutError):
            seconds = self._endpoint.timeout
            return PassingError(f"{self._server} was silent for {seconds:g} s (its `timeout`).")
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return ModelError(f"The proxy answered {error.status}. Check HTTPS_PROXY and NO_PROXY.")
        if isinstance(error, aiohttp.ClientResponseError | aiohttp.InvalidURL):
            return self._not_the_api()
        return PassingError(f"{self._server} dropped the connection.")

    def _absorb(
        self, completion: Completion, data: bytes, on_piece: OnPiece, *, whole: bool = False
    ) -> None:
        try:
            payload: Any = json.loads(data.decode(errors="replace"), strict=False)
            if error := payload.get("error"):
                raise failures.from_payload(self._endpoint, error)
            if whole and "choices" not in payload:
                raise self._not_the_api(data)
            text, reasoning = completion.absorb(payload)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError):
            raise PassingError(f"{self._server} sent a malformed reply.") from None
        if text or reasoning:
            on_piece(text, reasoning)

    async def _chunks(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in response.content.iter_any():
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise ModelError(
                    f"{self._server} sent more than {MAX_REPLY_BYTES >> 20} MB in one reply. "
                    "Set the model's max_tokens."
                )
            yield chunk

    async def _body(self, response: aiohttp.ClientResponse) -> bytes:
        return b"".join([chunk async for chunk in self._chunks(response)])

    async def _json_body(self, response: aiohttp.ClientResponse) -> bytes:
        body = await self._body(response)
        if "json" not in response.content_type and not body.lstrip().startswith(b"{"):
            raise self._not_the_api()
        return body

    async def _event_data(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        # aiohttp's own line reader refuses long lines, and one chunk can hold a whole program.
        pending = bytearray()
        async for chunk in self._chunks(response):
            pending += chunk
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                for line in lines:
                    if (data := _data_of(line)) == b"[DONE]":
                        return
                    if data:
                        yield data
        if (data := _data_of(pending)) and data != b"[DONE]":
            yield data

    def _not_the_api(self, body: bytes = b"") -> ModelError:
        said = f" ({one_line(body.decode(errors='replace'), 150)})" if body else ""
        return ModelError(
            f"{self._server} doesn't answer like an OpenAI-compatible API{said}. "
            "Check --base-url, which usually ends in /v1."
        )


def _data_of(line: bytearray) -> bytes:
    return bytes(line[5:].strip()) if line.startswith(b"data:") else b""
