"""Picks the one provider that gets the queries."""

import os

from deskhand.core.errors import SetupError
from deskhand.core.keys import dotenv_keys, find_key
from deskhand.core.settings import Settings
from deskhand.tools.search.provider import Provider
from deskhand.tools.search.providers import PROVIDERS


def default_provider(settings: Settings) -> tuple[str, str]:
    """Its name, and a sentence on anything that is set up but not used."""
    for name, kind in PROVIDERS.items():
        if kind.key_variable and os.environ.get(kind.key_variable, "").strip():
            return name, ""
    in_dotenv = dotenv_keys()
    unused = [
        f"{kind.key_variable} was found in .env. Set DESKHAND_SEARCH={name} to search with it."
        for name, kind in PROVIDERS.items()
        if kind.key_variable in in_dotenv
    ]
    if settings.searxng_url:
        unused.append("DESKHAND_SEARXNG_URL is set. Set DESKHAND_SEARCH=searxng to search with it.")
    return "duckduckgo", " ".join(unused)


def open_provider(
    name: str, api_key: str | None, base_url: str | None, timeout: float, settings: Settings
) -> Provider:
    kind = PROVIDERS.get(name.strip().lower())
    if kind is None:
        # The name isn't quoted: it may be a key in the wrong place.
        raise SetupError(f"The search provider must be one of: {', '.join(PROVIDERS)}.")
    key = (api_key or find_key(kind.key_variable) or "").strip() if kind.key_variable else ""
    if kind.key_variable and not key:
        raise SetupError(
            f"{kind.title} needs a key. Set {kind.key_variable}, "
            "or DESKHAND_SEARCH=duckduckgo to search without one."
        )
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"{kind.key_variable} has characters that no key has. Copy it again.")
    url = base_url or getattr(settings, f"{kind.name}_url") or kind.default_url
    if not url:
        raise SetupError(f"{kind.title} needs an address. Set DESKHAND_{kind.name.upper()}_URL.")
    return kind(url, key, timeout)
