"""Reads the command line, and runs one command."""

import functools
import logging
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from deskhand import __version__
from deskhand.apps.cli import exits, flags, streams
from deskhand.apps.cli.commands import (
    ask,
    batch,
    call,
    chat,
    doctor,
    evaluate,
    export,
    log,
    mcp,
    models,
    replay,
    serve,
    tools,
    worker,
)
from deskhand.apps.cli.help import PlainCommand

COMMANDS: list[Callable[..., int]] = [
    ask.ask,
    chat.chat,
    serve.serve,
    log.log,
    replay.replay,
    export.export,
    batch.batch,
    worker.worker,
    evaluate.eval,
    call.call,
    mcp.mcp,
    tools.tools,
    models.models,
    doctor.doctor,
]

_HELP_FLAGS = ["-h", "--help"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. It takes over the process's streams."""
    words = flags.with_id_flag(list(sys.argv[1:] if arguments is None else arguments))
    is_bare = not words or (
        words[0].startswith("-") and words[0] not in [*_HELP_FLAGS, "--version"]
    )
    try:
        status: int = _app()(
            ["chat", *words] if is_bare else words, "deskhand", standalone_mode=False
        )
    except typer.TyperException as error:
        names = [command.__name__ for command in COMMANDS]
        if is_bare and (late := next((word for word in words if word in names), None)):
            fix = f"Flags go after the command: deskhand {late} --FLAG."
        else:
            command = "chat " if is_bare else f"{words[0]} " if words[0] in names else ""
            fix = f"See `deskhand {command}--help`."
        return exits.report_usage(error.format_message(), fix)
    return status


def _app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": _HELP_FLAGS, "max_content_width": 100},
    )
    app.callback()(_root)
    for command in COMMANDS:
        app.command(cls=PlainCommand)(flags.spread(_guarded(command)))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"deskhand {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, help="Show the version and exit."),
    ] = False,
) -> None:
    """Answer questions from your data, with any model. With no command, start a chat.

    Try: deskhand ask --demo "Which product has sold the most?"
    """


def _guarded(command: Callable[..., int]) -> Callable[..., int]:
    @functools.wraps(command)
    def run(*, common: flags.CommonFlags, **arguments: Any) -> int:
        streams.take_over()
        if not common.debug:
            # Libraries log tracebacks and raw SQL, which Python shows when nobody handles them.
            logging.lastResort = logging.NullHandler()
        try:
            return command(common=common, **arguments)
        except Exception as error:
            return exits.report(error, debug=common.debug)

    return run
