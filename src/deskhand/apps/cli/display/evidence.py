"""Says where each of an answer's figures came from, a line or two for each source."""

from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from deskhand.apps.cli.display.terminal import plain
from deskhand.core import jsontext
from deskhand.core.figures import Figure, unchecked
from deskhand.core.results import Step

_GIVEN = {
    "question": "your own words",
    "instructions": "the instructions",
    "notes": "the notes",
    "today": "today's date",
}
_MOST_FIGURES, _MOST_LINKS = 12, 3
_WIDEST = 200
_MEANING = "Traced means that a figure came from that step, not that the step was the right one."


def evidence_lines(
    figures: Sequence[Figure], steps: Mapping[str, Step], width: int
) -> Iterator[Text]:
    by_source: dict[str, list[str]] = {}
    for figure in figures:
        if figure.source:
            by_source.setdefault(figure.source, []).append(figure.text)
    for source, texts in by_source.items():
        step = steps.get(source)
        origin = f"{source} {step.tool}" if step else _GIVEN.get(source, source)
        listed = plain(_listed(texts), one_line=True)
        yield Text.assemble(("Traced", "green"), " to ", plain(origin, one_line=True), ": ", listed)
        for detail in _behind(step, texts) if step else ():
            line = plain(f"   {detail}", "dim", one_line=True)
            if not step or not step.result.links:  # a link is of no use unless it is whole
                line.truncate(min(width, _WIDEST), overflow="ellipsis")
            yield line
    if by_source.keys() - _GIVEN.keys():
        yield Text(_MEANING, "dim")
    if doubted := unchecked(figures):
        said = f"Unchecked, from no step and not given: {_listed(doubted)}"
        yield plain(said, "yellow", one_line=True)


def _listed(texts: list[str]) -> str:
    distinct = list(dict.fromkeys(texts))
    more = len(distinct) - _MOST_FIGURES
    return "; ".join(distinct[:_MOST_FIGURES]) + (f" and {more} more" if more > 0 else "")


def _behind(step: Step, texts: list[str]) -> list[str]:
    """The pages that state the figures, or else the call on one line."""
    if links := step.result.links:
        from deskhand.core.evidence.reading import states

        stating = [k for k in links if any(states(f"{k.title}\n{k.excerpt}", t) for t in texts)]
        return [link.url for link in (stating or links)[:_MOST_LINKS]]
    given = {name: value for name, value in step.arguments.items() if value not in ("", [], None)}
    parts = [
        value
        if isinstance(value, str) and name in ("sql", "code", "expression")
        else f"{name}: {jsontext.dumps(value)}"
        for name, value in given.items()
    ]
    joint = "; " if "code" in given else " "
    lines = (line.strip() for line in ", ".join(parts)[: 10 * _WIDEST].splitlines())
    return [joint.join(filter(None, lines))] if parts else []
