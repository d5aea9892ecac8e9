"""One question from start to finish, as `ask` and `chat` both run it."""

import dataclasses
import time
from contextlib import aclosing

from deskhand.agent import Agent
from deskhand.apps.assembly import services
from deskhand.apps.cli import exits
from deskhand.apps.cli.approving import Asker
from deskhand.apps.cli.display import wording
from deskhand.apps.cli.display.answers import styled_answer
from deskhand.apps.cli.display.evidence import evidence_lines
from deskhand.apps.cli.display.files import FileLines
from deskhand.apps.cli.display.live import LiveView
from deskhand.apps.cli.display.terminal import Terminal
from deskhand.apps.cli.display.transcript import Transcript
from deskhand.apps.saving import Saver
from deskhand.core.conversation import Conversation
from deskhand.core.events import RunFinished, StepFinished
from deskhand.core.results import RunResult
from deskhand.core.threads import run_sync
from deskhand.models.choice import Choice

_FAILURES = ("empty_reply", "repeated_failure", "cut_off", "invalid_output")


def announce(choice: Choice, agent: Agent, terminal: Terminal) -> None:
    terminal.note(f"Model: {wording.chosen(choice)}")
    for hint in filter(None, [choice.hint, *(tool.hint for tool in services(agent.tools))]):
        terminal.note(hint, "yellow")


def answer(
    question: str,
    agent: Agent,
    terminal: Terminal,
    saver: Saver,
    asker: Asker | None,
    *,
    as_json: bool,
    conversation: Conversation | None = None,
) -> int:
    """Show the steps and the answer, and return the exit status."""
    started = time.monotonic()
    view = (LiveView if terminal.err.is_terminal else Transcript)(terminal, agent.tools)
    if asker:
        asker.view = view
    conversation = conversation or Conversation()
    files, earlier = FileLines(saver, terminal), set(conversation.steps)

    async def follow() -> RunResult:
        async with aclosing(agent.stream(question, conversation=conversation)) as events:
            async for event in events:
                async with view.screen:
                    view.show(event)
                    if isinstance(event, StepFinished):
                        files.show(event.step.result)
        assert isinstance(event, RunFinished)
        return event.result

    try:
        with view:
            result = run_sync(follow())
    finally:
        # A step may finish just as the run is stopped, before its event gets here.
        for step in list(conversation.steps.values()):
            if step.id not in earlier:
                files.show(step.result)
    terminal.gap()
    if as_json:
        steps = [
            dataclasses.replace(s, result=saver.with_saved_files(s.result)) for s in result.steps
        ]
        terminal.write_json(dataclasses.replace(result, steps=steps).to_json())
    elif terminal.out.is_terminal:
        terminal.out.print(styled_answer(result.marked_answer, terminal.out.width), soft_wrap=True)
    else:
        terminal.write(result.marked_answer)
    terminal.gap()
    for line in evidence_lines(result.figures, conversation.steps, terminal.err.width):
        terminal.err.print(line, soft_wrap=True)
    failed = result.stop_reason in _FAILURES
    if result.stop_reason != "answered":
        terminal.note(wording.stopped(result.stop_reason), "red" if failed else "yellow")
    terminal.note(wording.totals(result, time.monotonic() - started))
    return exits.FAILED if failed else exits.OK
