"""Makes a question of a row's cells."""

import re
from collections.abc import Mapping

from simplejson import RawJSON

from deskhand.core import jsontext
from deskhand.core.errors import SetupError

QUESTION = "question"

# Not str.format, which reads a dot, a colon or a bracket in a column's name as code.
_MARK = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
_BRACES = "Write a column as {name}, and a brace of your own twice."


class Template:
    """`{name}` stands for a column. With no text, the question is the column `question`."""

    def __init__(self, text: str | None = None) -> None:
        self._text = text
        marks = [mark for mark in _MARK.finditer(text or "") if mark[0] not in ("{{", "}}")]
        if odd := next((mark for mark in marks if not (mark[1] or "").strip()), None):
            raise SetupError(
                f"The template has a stray {odd[0]} at character {odd.start() + 1}. {_BRACES}"
            )
        if text is not None and not marks:
            raise SetupError(
                f"The template has no column, so all rows would ask the same. {_BRACES}"
            )
        self.columns = list(dict.fromkeys(mark[1] for mark in marks)) or [QUESTION]
        #: What to do about a column that isn't there.
        self.advice = _BRACES if marks else "Add one, or build the question with --template."

    def fill(self, cells: Mapping[str, object]) -> str:
        """Raises ValueError if the row leaves nothing to ask."""
        if self._text is None and not isinstance(cells[QUESTION], str | None):
            raise ValueError("Its `question` isn't text.")
        texts = {name: text_of(cells[name]) for name in self.columns}
        if not any(map(str.strip, texts.values())):
            names = " and ".join(f"`{name}`" for name in texts)
            raise ValueError(f"It has nothing under {names}. Fill it in, or delete the row.")
        if self._text is None:
            return texts[QUESTION]
        return _MARK.sub(lambda mark: texts[mark[1]] if mark[1] else mark[0][0], self._text)


def text_of(cell: object) -> str:
    if isinstance(cell, RawJSON):
        return cell.encoded_json
    if isinstance(cell, str | None):
        return jsontext.encodable(cell or "")
    return jsontext.dumps(cell)
