"""Fills in a server's `${VARIABLES}`, and has its secrets hidden from then on."""

import itertools
import json
import os
import re
from urllib.parse import parse_qsl, unquote

from deskhand.core import secrets
from deskhand.core.errors import SetupError
from deskhand.core.settings import McpServerSettings

_VARIABLE = re.compile(r"\$\{(?:env:)?([\w:.-]+?)(?::-([^}]*))?\}")
_SECRET_NAME = re.compile(
    r"(key|token|secret|pass(w|phrase)\w*|pwd|credentials?|cookie|authorization)s?([_-]?\d+)?$"
    r"|(^|[_-])(pat|pass|auth|sig|session|dsn)$",
    re.IGNORECASE,
)
# Letters and digits in one long run: no word, path or time zone looks like that.
_RANDOM = re.compile(r"(?=[\w+=.-]*\d)(?=[\w+=.-]*[A-Za-z])[\w+=.-]{20,}", re.ASCII)
_PASSWORD = re.compile(r"://[^/:@]*:([^/]+)@")
_PLAIN_HEADERS = {"accept", "accept-language", "content-type", "user-agent"}


def resolved(server: McpServerSettings, place: str) -> McpServerSettings:
    def lookup(match: re.Match[str]) -> str:
        name, default = match.groups()
        if (value := os.environ.get(name) or default) is None:
            raise SetupError(f"{place} needs the variable {name}. Set it in the environment.")
        _remember(name, value)
        return value

    def filled(text: str) -> str:
        return _VARIABLE.sub(lookup, text)

    args = [*map(filled, server.args)]
    env = {name: filled(value) for name, value in server.env.items()}
    headers = {name: filled(value).strip() for name, value in server.headers.items()}
    url = server.url and filled(server.url)
    for name, value in env.items():
        _remember(name, value)
    for name, value in headers.items():
        if name.lower() not in _PLAIN_HEADERS:
            _remember("key", value)
    for before, word in itertools.pairwise(["", *args]):
        _remember(before if before.startswith("-") else "", word)
        if named := re.fullmatch(r"([\w-]+)(?:=|: ?)(.+)", word):
            _remember(*named.groups())
    _remember("", url or "")
    for part in (url or "").partition("?")[0].split("/")[3:]:
        _remember("", part)
    command = server.command and os.path.expanduser(filled(server.command))  # noqa: PTH111
    changes = {"command": command, "args": args, "env": env, "headers": headers, "url": url}
    return server.model_copy(update=changes | {"cwd": server.cwd and filled(server.cwd)})


def _remember(name: str, value: str) -> None:
    """Not every value: hiding a folder or a time zone would spoil the results that name it."""
    found = []
    if "://" in value:
        found += [form for word in _PASSWORD.findall(value) for form in (word, unquote(word))]
        for pair in parse_qsl(value.partition("?")[2]):
            _remember(*pair)
    elif _RANDOM.fullmatch(value) or secrets.looks_secret("", value):
        found.append(value)
    if _SECRET_NAME.search(name):
        found += [value, re.sub(r"(?i)^(bearer|basic|token) +", "", value)]
    for secret in found:
        secrets.remember(secret)
        secrets.remember(json.dumps(secret)[1:-1])
