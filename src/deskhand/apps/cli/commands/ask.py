"""`deskhand ask`."""

from typing import Annotated

from typer import Argument

from deskhand.apps.cli.flags import CommonFlags, ModelFlags, OutputFlags, RunFlags, ToolFlags
from deskhand.apps.cli.streams import text_or_stdin
from deskhand.core.errors import SetupError


def ask(
    words: Annotated[
        list[str], Argument(metavar="QUESTION", help="The question, or - to read it from stdin.")
    ],
    tool_flags: ToolFlags,
    model_flags: ModelFlags,
    run_flags: RunFlags,
    output: OutputFlags,
    common: CommonFlags,
) -> int:
    """Answer one question.

    The answer goes to stdout; steps, progress and cost go to stderr. Put -- before a question
    that starts with a dash.
    """
    from deskhand.apps.assembly import build_agent
    from deskhand.apps.cli.answering import announce, answer
    from deskhand.apps.cli.approving import asker_for
    from deskhand.apps.cli.display.loading import loading
    from deskhand.apps.cli.display.terminal import Terminal
    from deskhand.apps.saving import Saver

    question = text_or_stdin(" ".join(words))
    if not question:
        raise SetupError('The question is empty. Try: deskhand ask "What is 15% of 80?"')
    settings, terminal = common.settings(tool_flags, run_flags), Terminal()
    choice, asker = model_flags.choose(settings), asker_for(terminal)
    with loading(terminal) as listen:
        agent = build_agent(settings, choice.model, listen, asker.approve if asker else None)
    with agent:
        announce(choice, agent, terminal)
        return answer(question, agent, terminal, Saver(output.out_dir), asker, as_json=common.json)
