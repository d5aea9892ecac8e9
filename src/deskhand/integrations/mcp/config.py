"""Reads the `mcpServers` JSON that other MCP clients use."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import pydantic

from deskhand.core.errors import SetupError
from deskhand.core.escaping import printable
from deskhand.core.settings import McpServerSettings
from deskhand.core.textfiles import read_text

_MAX_BYTES = 20_000_000
_EXAMPLE = '{"mcpServers": {"NAME": {"command": "...", "args": []}}}'
# Not `timeout`, which is in seconds for some clients and in milliseconds for others.
_KEYS = {key: key for key in McpServerSettings.model_fields if key != "timeout"} | {
    "serverUrl": "url",
    "httpUrl": "url",
    "includeTools": "tools",
}


def read_servers(file: str | Path) -> dict[str, McpServerSettings]:
    """The file's servers by name, less the disabled. Programs start in the file's folder."""
    path = Path(file).expanduser().absolute()
    document = _parsed(path)
    entries = isinstance(document, dict) and document.get("mcpServers", document.get("servers"))
    if not isinstance(entries, dict):
        raise SetupError(f"{path} has no `mcpServers` object. Write it like {_EXAMPLE}.")
    servers = {}
    for name, entry in entries.items():
        place = f"The server `{printable(name)}` in {path}"
        if not isinstance(entry, dict):
            raise SetupError(f"{place} isn't an object. Write it like {_EXAMPLE}.")
        if not entry.get("disabled") and entry.get("enabled", True):
            servers[name] = _server(entry, path.parent, place)
    return servers


def checked(values: dict[str, Any], place: str) -> McpServerSettings:
    try:
        return McpServerSettings.model_validate(values)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        key = printable(".".join(map(str, problem["loc"])))
        # Not chained, and the value isn't quoted: it may be a key.
        raise SetupError(f"{place} has a wrong `{key}`: {problem['msg'].lower()}.") from None


def _parsed(path: Path) -> object:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise SetupError(f"{path} gives `{printable(key)}` twice. Rename or remove one.")
        return dict(pairs)

    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise SetupError(f"{path} is over {_MAX_BYTES:,} bytes, too large for a list of servers.")
    try:
        # Numbers stay as they were typed: a port or a version in `env` is text.
        return json.loads(
            read_text(path), object_pairs_hook=once_each, parse_int=str, parse_float=str
        )
    except json.JSONDecodeError as error:
        raise SetupError(
            f"{path} isn't valid JSON ({error.msg}: line {error.lineno}, column {error.colno}). "
            "Remove comments and trailing commas, and double each backslash."
        ) from None
    except RecursionError:
        raise SetupError(f"{path} is nested too deeply for a list of servers.") from None


def _server(entry: dict[str, Any], folder: Path, place: str) -> McpServerSettings:
    values = {_KEYS[k]: value for k, value in entry.items() if k in _KEYS and value is not None}
    if isinstance(env := values.get("env"), dict):
        values["env"] = {k: json.dumps(v) if isinstance(v, bool) else v for k, v in env.items()}
    server = checked(values, place)
    if not server.command:
        return server
    return server.model_copy(update={"cwd": str(folder / Path(server.cwd or "").expanduser())})
