"""`deskhand chat`."""

import sys

from deskhand.apps.cli import exits
from deskhand.apps.cli.flags import CommonFlags, ModelFlags, OutputFlags, RunFlags, ToolFlags
from deskhand.apps.cli.streams import stdin_lines

_FAREWELLS = ("quit", "exit")


def chat(
    tool_flags: ToolFlags,
    model_flags: ModelFlags,
    run_flags: RunFlags,
    output: OutputFlags,
    common: CommonFlags,
) -> int:
    """Hold a conversation, with follow-up questions.

    quit, exit or Ctrl-D leaves; Ctrl-C stops the current answer. From a pipe or a file, each line
    is a question.
    """
    from deskhand.apps.assembly import build_agent
    from deskhand.apps.cli.answering import announce, answer
    from deskhand.apps.cli.approving import asker_for
    from deskhand.apps.cli.display.loading import loading
    from deskhand.apps.cli.display.terminal import Terminal
    from deskhand.apps.saving import Saver
    from deskhand.core.conversation import Conversation

    settings, terminal = common.settings(tool_flags, run_flags), Terminal()
    choice, asker = model_flags.choose(settings), asker_for(terminal)
    conversation, saver, status = Conversation(), Saver(output.out_dir), exits.OK
    if is_typed := sys.stdin.isatty():
        from deskhand.apps.cli.prompt import typed_lines

    with loading(terminal) as listen:
        agent = build_agent(settings, choice.model, listen, asker.approve if asker else None)
    with agent:
        announce(choice, agent, terminal)
        for line in filter(None, typed_lines(terminal) if is_typed else stdin_lines()):
            if line.lower() in _FAREWELLS:
                break
            try:
                status = answer(
                    line,
                    agent,
                    terminal,
                    saver,
                    asker,
                    as_json=common.json,
                    conversation=conversation,
                )
            except KeyboardInterrupt:
                # With no prompt to leave from, a second Ctrl-C is the way out.
                if status == exits.INTERRUPTED and not is_typed:
                    raise
                terminal.note("Stopped.")
                status = exits.INTERRUPTED
            except Exception as error:
                status = exits.report(error, debug=common.debug)
            if terminal.reader_left:
                break
    return exits.OK if is_typed else status
