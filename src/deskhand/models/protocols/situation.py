"""A history retold as one short text, for the prompts that stand alone."""

from collections.abc import Sequence

from deskhand.core import jsontext
from deskhand.core.messages import AssistantMessage, ToolRound, UserMessage
from deskhand.core.model import Prompt
from deskhand.core.results import Step
from deskhand.models.protocols import markup, prompts

_EARLIER_TURNS = 3


def of(prompt: Prompt, request: str = "") -> str:
    earlier = earlier_turns(prompt)[-_EARLIER_TURNS:]
    return prompts.paragraphs(
        *(f"Earlier request: {question}\nIts answer: {answer}" for question, answer in earlier),
        f"Request: {request or prompts.current_question(prompt)}",
        results(steps_so_far(prompt)),
    )


def steps_so_far(prompt: Prompt) -> list[Step]:
    steps: list[Step] = []
    for message in prompt.history:
        if isinstance(message, UserMessage):
            steps = []
        elif isinstance(message, ToolRound):
            steps += message.steps
    return steps


def earlier_turns(prompt: Prompt) -> list[tuple[str, str]]:
    turns, question = [], ""
    for message in prompt.history:
        if isinstance(message, UserMessage):
            question = message.text
        elif isinstance(message, AssistantMessage):
            turns.append((question, message.text))
    return turns


def results(steps: Sequence[Step]) -> str:
    return prompts.paragraphs(*map(_result, steps))


def _result(step: Step) -> str:
    """A table's headings say enough, and its query takes long to read."""
    given = "" if step.ok and step.result.columns else f" with {jsontext.dumps(step.arguments)}"
    outcome = "Result" if step.ok else "It failed"
    return f"Used {step.tool}{given}\n{outcome}:\n{markup.inert(step.text)}"
