"""A figure in an answer, and where it came from."""

from collections.abc import Iterable
from dataclasses import dataclass

from deskhand.core.language import is_chinese

#: What follows an unchecked figure, in English and in Chinese.
MARKS = (" [unchecked]", "[未核实]")


@dataclass(frozen=True, slots=True)
class Figure:
    """`text` is `answer[start:end]`.

    Attributes:
        source: A step's id, or `question`, `instructions`, `notes` or `today`. None if unchecked.
        row: The place of its cell in the step's `rows`, from 0, if it is a cell.
        column: That cell's place in `columns`.
    """

    text: str
    start: int
    end: int
    source: str | None = None
    row: int | None = None
    column: int | None = None


def unchecked(figures: Iterable[Figure]) -> list[str]:
    return list(dict.fromkeys(figure.text for figure in figures if figure.source is None))


def marked(answer: str, figures: Iterable[Figure]) -> str:
    ends = [figure.end for figure in figures if figure.source is None]
    pieces = (answer[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True))
    return MARKS[is_chinese(answer)].join(pieces)
