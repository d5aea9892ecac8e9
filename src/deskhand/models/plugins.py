"""The models that installed packages add. One is imported only when it is named or listed."""

import functools
from collections.abc import Mapping
from typing import Any, cast

import pydantic

from deskhand.core.entry_points import Plugin, plugins
from deskhand.core.errors import SetupError
from deskhand.core.model import ChatModel
from deskhand.core.settings import ModelSettings

GROUP = "deskhand.models"
#: The provider of a model that is a plug-in's own code.
PROVIDER = "plug-in"


def declared() -> tuple[Plugin, ...]:
    return plugins(GROUP)


def find(name: str) -> Plugin | None:
    return next((plugin for plugin in declared() if plugin.name == name), None)


@functools.cache
def load(plugin: Plugin) -> ModelSettings | ChatModel:
    try:
        value: Any = plugin.load()
        if isinstance(value, type) or (callable(value) and not _is_model(value)):
            value = value()
        if isinstance(value, Mapping):
            return _checked(value)
        if not _is_model(value):
            raise SetupError(f"it gives a {type(value).__name__}, not a model or its settings")
    except (Exception, SystemExit) as error:
        raise SetupError(plugin.skipped(error)) from error
    return cast(ChatModel, value)


def own_code(name: str) -> ChatModel | None:
    loaded = load(plugin) if (plugin := find(name)) else None
    return None if isinstance(loaded, ModelSettings) else loaded


def _is_model(value: object) -> bool:
    return hasattr(value, "session") and hasattr(value, "has_price")


def _checked(fields: Mapping[str, Any]) -> ModelSettings:
    try:
        settings = ModelSettings.model_validate(dict(fields))
    except pydantic.ValidationError as error:
        fault = error.errors()[0]  # without its input, which may be a key
        raise SetupError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    if not (settings.base_url or settings.provider or settings.id):
        raise SetupError("it needs a base_url or a provider")
    return settings
