"""Which weather service is used."""

import os
from collections.abc import Callable

from deskhand.core.errors import SetupError
from deskhand.core.keys import dotenv_keys, find_key
from deskhand.core.settings import Settings
from deskhand.tools.weather import open_meteo, openweathermap
from deskhand.tools.weather.provider import Provider

_PROVIDERS: dict[str, tuple[Callable[[str, Settings], Provider], str]] = {
    "open-meteo": (open_meteo.OpenMeteo, open_meteo.KEY_VARIABLE),
    "openweathermap": (openweathermap.OpenWeatherMap, openweathermap.KEY_VARIABLE),
}
KEY_VARIABLES = {name: variable for name, (_, variable) in _PROVIDERS.items()}


def choose(name: str | None, key: str | None, settings: Settings) -> tuple[str, Provider, str]:
    """The provider's name, the provider, and a hint if a key in `.env` goes unused."""
    if name := name or settings.weather:
        if name not in _PROVIDERS:
            # The name isn't quoted: it may be a key in the wrong place.
            raise SetupError(f"The weather provider must be {' or '.join(_PROVIDERS)}.")
        key = key or find_key(KEY_VARIABLES[name])
    else:
        key = key or os.environ.get(openweathermap.KEY_VARIABLE, "").strip()
        name = "openweathermap" if key else "open-meteo"
        key = key or os.environ.get(open_meteo.KEY_VARIABLE)
    key = (key or "").strip()
    hint = "" if key or settings.weather else _unused_key()
    return name, _PROVIDERS[name][0](key, settings), hint


def _unused_key() -> str:
    found = dotenv_keys()
    for name, variable in KEY_VARIABLES.items():
        if variable in found:
            return f"Found {variable} in .env. To use it, set DESKHAND_WEATHER={name}."
    return ""
