"""Reads an answer as a value of the caller's type."""

import re
from contextlib import suppress
from typing import Any

import pydantic

from deskhand.core import jsontext
from deskhand.core.errors import SetupError
from deskhand.core.signature import lean_schema

_PROBLEMS_SHOWN = 8
_FENCED = re.compile(r"```(?:json)?\s(.*?)```", re.DOTALL | re.IGNORECASE)


class InvalidOutput(Exception):
    """The message tells the model what is wrong."""


class OutputType:
    def __init__(self, model: type[pydantic.BaseModel]) -> None:
        if not (isinstance(model, type) and issubclass(model, pydantic.BaseModel)):
            raise SetupError(f"output_type must be a pydantic model's class, not {model!r}.")
        self._model = model
        try:
            self.schema: dict[str, Any] = lean_schema(model)
        except pydantic.PydanticUserError as error:
            cause = str(error).partition("\n")[0]
            raise SetupError(f"{model.__name__} has no JSON schema: {cause}.") from error

    def read(self, reply: str) -> tuple[str, pydantic.BaseModel]:
        """The JSON that the model wrote, without what is around it, and its value."""
        fenced = _FENCED.search(reply)
        written = reply
        for candidate in (
            reply,
            fenced and fenced[1],
            reply[reply.find("{") : reply.rfind("}") + 1],
        ):
            with suppress(ValueError, RecursionError):
                # Spaced anew, so that [1,234] isn't read as one figure.
                written = jsontext.respaced(candidate or "")
                break
        try:
            return written, self._model.model_validate_json(written)
        except pydantic.ValidationError as error:
            problems = (
                f"`{'.'.join(map(str, problem['loc'])) or 'the answer'}`: {problem['msg']}"
                for problem in error.errors()[:_PROBLEMS_SHOWN]
            )
            raise InvalidOutput("; ".join(problems)) from error
