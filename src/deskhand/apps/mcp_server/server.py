"""Joins a connection to the official SDK's server, until the client goes."""

import asyncio
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from deskhand import __version__
from deskhand.apps.mcp_server.asking import Asking
from deskhand.apps.mcp_server.connection import Connection
from deskhand.apps.mcp_server.listing import listed
from deskhand.apps.mcp_server.replies import reply_for
from deskhand.apps.mcp_server.wire import Wire
from deskhand.apps.saving import Saver
from deskhand.core.results import Step
from deskhand.core.threads import in_thread


def serve(connection: Connection, wire: Wire, out_dir: Path | None) -> None:
    """Return when stdin ends or a signal asks, with every call cancelled."""
    with suppress(asyncio.CancelledError):
        asyncio.run(_run(_server(connection, out_dir), wire))


async def _run(server: Server[Any], wire: Wire) -> None:
    task = asyncio.current_task()
    assert task is not None
    with suppress(NotImplementedError, AttributeError):  # Windows
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with stdio_server(wire, wire) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _server(connection: Connection, out_dir: Path | None) -> Server[Any]:
    open_questions: dict[str, str] = {}

    async def list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        def tools() -> list[types.Tool]:
            return [listed(offer, saves_files=out_dir is not None) for offer in connection.offers]

        return types.ListToolsResult(tools=await in_thread(tools))

    async def call_tool(
        context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        asking = Asking(context, call, open_questions)
        step = await connection.call(call.name, call.arguments or {}, asking.approve)
        max_chars = connection.limits.max_result_chars
        return asking.reply or await in_thread(
            lambda: reply_for(step, max_chars, _saved(step, out_dir))
        )

    return Server(
        "deskhand",
        title="Deskhand",
        version=__version__,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _saved(step: Step, out_dir: Path | None) -> list[str]:
    """Save the step's files if there is a folder for them, and say where they are."""
    saved = [Saver(out_dir).save(file) for file in step.result.files] if out_dir else []
    places = [f"The file is at {each.path}" for each in saved if each.path]
    return [*places, *(each.problem for each in saved if each.problem)]
