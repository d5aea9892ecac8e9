"""Where the numbers that the model wrote into a call can go."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from deskhand.core.cells import spelt
from deskhand.core.evidence.moments import Moment
from deskhand.core.evidence.reading import Amount, read

Literal = Amount | Moment

_SETTING = re.compile(r"(?i)limit|days|count|top(_?[nk])?|[nk]|page\w*|offset|size|(max|num)_\w+")
_QUANTITY = re.compile(r"(?i)[abxy]|(amount|value|number|operand)s?\d?|principal|total")
_NUMERIC = re.compile(r"\s*[-+]?[\d,.]+\s*")


@dataclass(slots=True)
class Flow:
    """The literals that reach one output.

    Attributes:
        shown: They may come out as they went in.
        operands: The output is computed from them.
        reads_data: It also depends on something that the model didn't write.
        divides: It is a quotient, and so may be said as a percentage.
    """

    shown: list[Literal] = field(default_factory=list)
    operands: list[Amount] = field(default_factory=list)
    reads_data: bool = False
    divides: bool = False

    def take(self, value: object, *, is_operand: bool) -> None:
        self.take_read(value, read(spelt(value)), is_operand=is_operand)

    def take_read(self, value: object, literals: list[Literal], *, is_operand: bool) -> None:
        """Words around a number make it a label, which nothing is computed from."""
        if is_operand and (not isinstance(value, str) or _NUMERIC.fullmatch(value)):
            self.operands += [each for each in literals if isinstance(each, Amount)]
        else:
            self.shown += literals


@dataclass(slots=True)
class Call:
    """What a step's arguments put in.

    Attributes:
        text: The flow into the result's text, and into any column that `columns` leaves out.
        bounds: What rows were compared with. `keys` is what they had to equal.
        limits: Numbers that set how many rows came back.
        results: The ids of the steps that it read.
    """

    text: Flow = field(default_factory=Flow)
    columns: dict[int, Flow] = field(default_factory=dict)
    bounds: list[Literal] = field(default_factory=list)
    keys: list[Literal] = field(default_factory=list)
    limits: list[Literal] = field(default_factory=list)
    results: list[str] = field(default_factory=list)


def amounts_in(text: str) -> list[Amount]:
    return [each for each in read(text) if isinstance(each, Amount)]


def of_arithmetic(expression: str) -> Call:
    text = re.sub(r"(?<=\d)_(?=\d)", "", expression.lower())
    if "round" in text:
        text = re.sub(r",\s*-?\d\d?\s*\)", ")", text)
    # Spaced, so that nothing reads as a date, a sign or a name.
    return Call(Flow(operands=amounts_in(re.sub(r"(?<!\de)[-+]|[/:]|[a-df-z]+", " ; ", text))))


def of_arguments(arguments: Mapping[str, Any], width: int) -> Call:
    """For a tool whose workings are unknown, which may give back any argument."""
    call, cells = Call(Flow(reads_data=True)), Flow(reads_data=True)
    for name, value in _leaves("", arguments):
        literals = read(spelt(value))
        if isinstance(value, str) and re.fullmatch(r"r\d+", value):
            call.results.append(value)
        call.bounds += literals
        call.keys += literals
        if _SETTING.fullmatch(name):
            call.limits += literals
            call.text.shown += [] if width else literals
        else:
            for flow in (call.text, cells):
                flow.take_read(value, literals, is_operand=bool(_QUANTITY.fullmatch(name)))
    call.columns = dict.fromkeys(range(width), cells)
    return call


def _leaves(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(str(key), inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _leaves(name, inner)
    else:
        yield name, value
