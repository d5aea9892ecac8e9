"""Picks the model when the user may not have named one."""

import os
from dataclasses import dataclass

from deskhand.core.errors import SetupError
from deskhand.core.keys import dotenv_keys
from deskhand.core.settings import ProtocolName, Settings, load_settings
from deskhand.models import registry
from deskhand.models.model import Model


@dataclass(frozen=True, slots=True)
class Choice:
    """A model, why it was picked (empty if it was named), and what else the user should know."""

    model: Model
    reason: str = ""
    hint: str = ""


def choose_model(
    name: str | None = None,
    settings: Settings | None = None,
    *,
    base_url: str | None = None,
    protocol: ProtocolName | None = None,
) -> Choice:
    """The named model, else the configured one, else one whose key is set, else the local one."""
    settings = settings or load_settings()
    reason = hint = ""
    if not name and settings.model:
        name, reason = settings.model, "the configured model"
    if not name and (base_url or settings.base_url):
        raise SetupError("A base URL needs a model's name too. Add --model NAME.")
    if not name:
        name, reason, hint = _by_key()
    # An address configured for one model must not get another model's key.
    if settings.model in (None, name) or not registry.is_known(name, settings):
        base_url, protocol = base_url or settings.base_url, protocol or settings.protocol
    return Choice(
        Model(name, base_url=base_url, protocol=protocol, settings=settings), reason, hint
    )


def _by_key() -> tuple[str, str, str]:
    variables = registry.key_variables()
    for provider, variable in variables.items():
        if os.environ.get(variable, "").strip():
            return provider, f"{variable} is set", ""
    in_dotenv = dotenv_keys()
    hint = " ".join(
        f"Found {variable} in .env; pass --model {provider} to use it."
        for provider, variable in variables.items()
        if variable in in_dotenv
    )
    return "local", "no model is configured and no key is set", hint
