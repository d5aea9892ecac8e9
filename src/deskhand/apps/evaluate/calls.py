"""Compares the calls that were made with the expected ones, in any order."""

from collections.abc import Mapping, Sequence

from deskhand.apps.evaluate.cases import Call
from deskhand.apps.evaluate.tables import plain
from deskhand.core import jsontext
from deskhand.core.results import Step


def fault(calls: Sequence[Call], steps: Sequence[Step]) -> str:
    if not calls:
        return f"It called {steps[0].tool}, where no call was expected." if steps else ""
    steps = sorted(steps, key=lambda step: not step.ok)
    paired: dict[int, Call] = {}

    def pair(call: Call, tried: set[int]) -> bool:
        """Takes a step from an earlier call if that one can have another."""
        for at, step in enumerate(steps):
            if at not in tried and _is_made_by(call, step):
                tried.add(at)
                if at not in paired or pair(paired[at], tried):
                    paired[at] = call
                    return True
        return False

    for call in calls:
        if not pair(call, set()):
            given = f" with {jsontext.dumps(call.arguments)}" if call.arguments else ""
            again = " often enough" if any(_is_made_by(call, step) for step in steps) else ""
            return f"It didn't call {call.tool}{given}{again}."
    # Or trying every value would pass.
    exact = {call.tool for call in calls if call.arguments}
    for step in steps:
        if step.ok and step.tool in exact and not any(_is_made_by(call, step) for call in calls):
            return f"It also called {step.tool} with {jsontext.dumps(step.arguments)}."
    return ""


def _is_made_by(call: Call, step: Step) -> bool:
    return call.tool == step.tool and _is_given(call.arguments or {}, step.arguments)


def _is_given(wanted: object, given: object) -> bool:
    if isinstance(wanted, Mapping):
        return isinstance(given, Mapping) and all(
            _is_given(value, given.get(name)) for name, value in wanted.items()
        )
    if isinstance(wanted, list | tuple):
        if not isinstance(given, list | tuple):
            return False
        return len(wanted) == len(given) and all(map(_is_given, wanted, given))
    if isinstance(wanted, bool) or isinstance(given, bool):
        return wanted is given
    one, other = plain(wanted), plain(given)
    if isinstance(one, str) and isinstance(other, str):
        return one.casefold().split() == other.casefold().split()
    return one == other
