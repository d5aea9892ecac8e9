"""Carries LiteLLM's requests over Deskhand's connection, so the same rules and words apply."""

import dataclasses
import os
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack, contextmanager

import httpx
from yarl import URL

from deskhand.core.errors import DeskhandError
from deskhand.models.connection import Connection
from deskhand.models.endpoint import Endpoint

# They describe one hop. aiohttp sets its own, and unpacks the body.
_OF_THE_HOP = {"accept-encoding", "connection", "content-encoding", "content-length"}
_OF_THE_HOP |= {"host", "transfer-encoding"}


class Wire(httpx.AsyncBaseTransport):
    """LiteLLM rewords whatever is raised through it, so the first failure is kept in `failure`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.connection = Connection(endpoint)
        self.failure: DeskhandError | None = None
        self.was_used = False
        self._responses = AsyncExitStack()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if self.failure:  # LiteLLM is trying again by itself
            raise self.failure
        self.was_used = True
        origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
        connection = self.connection
        connection.endpoint = dataclasses.replace(connection.endpoint, base_url=origin)
        headers = {
            name: value
            for name, value in request.headers.items()
            if name not in _OF_THE_HOP and not self._holds_a_stray_key(value)
        }
        url = URL(str(request.url), encoded=True)  # as it is: AWS signs it
        opening = connection.request(request.method, url, headers, await request.aread())
        opened = await self._responses.enter_async_context(AsyncExitStack())
        with self._noting_failure():
            response = await opened.enter_async_context(opening)

        async def body() -> AsyncGenerator[bytes, None]:
            with self._noting_failure():
                async with opened:
                    async for chunk in connection.chunks(response):
                        yield chunk

        content = body()
        self._responses.push_async_callback(content.aclose)
        passed_on = [h for h in response.raw_headers if h[0].decode().lower() not in _OF_THE_HOP]
        return httpx.Response(response.status, headers=passed_on, content=content)

    async def release(self) -> None:
        """Drop what is left of the last reply."""
        await self._responses.aclose()

    async def aclose(self) -> None:
        await self.release()
        await self.connection.close()

    def _holds_a_stray_key(self, header: str) -> bool:
        """With no key for a provider, LiteLLM would send it OpenAI's."""
        endpoint, key = self.connection.endpoint, os.environ.get("OPENAI_API_KEY")
        is_meant = endpoint.api_key or header in endpoint.headers.values()
        return bool(key) and not is_meant and header.rpartition(" ")[2] == key

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except DeskhandError as error:
            self.failure = error
            raise
