"""What every reader of rows gives, and how a column is found by its name."""

import unicodedata
from collections.abc import Mapping, Sequence

ID = "id"

#: A row's place, such as "line 7", and its cells by the names that were asked for, or its fault.
#: A cell is text, None, a RawJSON for a number as it is written, or another JSON value.
Row = tuple[str, Mapping[str, object] | ValueError]


def places_of(wanted: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """Where each name is, if it is there. Case and spaces count only where they tell two apart."""
    folded, places = [_folded(name) for name in names], {}
    for name in wanted:
        key = _folded(name)
        found = [place for place, each in enumerate(names) if each == name]
        found = found or [place for place, each in enumerate(folded) if each == key]
        if found[1:]:
            raise ValueError(f"It has `{name}` twice. Rename one.")
        if found:
            places[name] = found[0]
    return places


def listed(names: Sequence[str]) -> str:
    shown = [f"`{name.strip()[:40]}`" for name in names if name.strip()]
    return ", ".join([*shown[:20], *["..."] * (len(shown) > 20)]) or "nothing"


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())
