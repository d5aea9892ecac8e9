"""Connects to the MCP servers that the settings name. One that fails doesn't stop the others."""

import asyncio
import functools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from deskhand.core import http
from deskhand.core.errors import SetupError
from deskhand.core.settings import McpServerSettings, Settings
from deskhand.core.threads import in_thread, run_sync
from deskhand.core.tool import Tool
from deskhand.integrations.mcp.config import read_servers
from deskhand.integrations.mcp.server import MCPServer


@dataclass(slots=True)
class Contact:
    """What came of one server. With no `server` and no `failure`, it was left out as remote."""

    name: str
    server: MCPServer | None = None
    failure: str = ""
    tools: list[Tool] = field(default_factory=list)

    @property
    def problems(self) -> list[str]:
        if self.server:
            return self.server.notes
        return [f"{self.failure} Its tools are left out."] if self.failure else []


def configured(settings: Settings) -> dict[str, McpServerSettings]:
    """A server in config.toml replaces a file's of the same name, as a later file's does."""
    servers: dict[str, McpServerSettings] = {}
    for file in settings.mcp_config or ():
        servers |= read_servers(file)
    return servers | settings.mcp_servers


def connect(settings: Settings, taken: Collection[str]) -> list[Contact]:
    servers = configured(settings)

    async def all_at_once() -> list[Contact]:
        jobs = (functools.partial(_contact, *item, settings.offline) for item in servers.items())
        return await asyncio.gather(*map(in_thread, jobs))

    contacts = run_sync(all_at_once()) if servers else []
    # Neither server keeps a shared name, or `allow` would pass to the other when one is down.
    counts = Counter(tool.name for contact in contacts for tool in contact.tools)
    used = {*taken, *(name for name, count in counts.items() if count > 1)}
    for contact in contacts:
        if contact.server:
            contact.tools = contact.server.tools(used)
            used.update(tool.name for tool in contact.tools)
    return contacts


def _contact(name: str, given: McpServerSettings, offline: bool) -> Contact:
    try:
        # Before its variables are looked up: a key needn't be set for a server that is left out.
        if offline and given.url and "${" not in given.url and _is_remote(given.url):
            return Contact(name)
        server = MCPServer(name, **dict(given))
        if offline and server.settings.url and _is_remote(server.settings.url):
            return Contact(name)
        return Contact(name, server, tools=server.tools())
    except SetupError as error:
        return Contact(name, failure=str(error))


def _is_remote(url: str) -> bool:
    address = http.checked_url(url, "An MCP server's `url`")
    return not http.is_loopback(urlsplit(address).hostname or "")
