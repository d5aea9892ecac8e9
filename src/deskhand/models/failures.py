"""Words a failed request as one line with its cause and its fix, and says whether to retry."""

import datetime
import email.utils
import json
import math
from collections.abc import Mapping

from deskhand.core.errors import ModelError
from deskhand.core.http import shown_url
from deskhand.core.secrets import one_line
from deskhand.models.endpoint import Endpoint


class PassingError(ModelError):
    """A failure that another try may not meet."""

    def __init__(
        self, message: str, *, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message, status=status)
        self.retry_after = retry_after


def server_name(endpoint: Endpoint) -> str:
    if endpoint.provider == "local":
        return "The local model"
    return f"The model server at {shown_url(endpoint.base_url)}"


def address_fix(endpoint: Endpoint) -> str:
    if endpoint.provider == "local":
        return "It may have run out of memory: try again, or use --model smollm2."
    setting = f"--base-url or {endpoint.url_setting}" if endpoint.provider else "--base-url"
    return f"Check the address ({setting}). {endpoint.connect_hint}".strip()


def from_status(
    endpoint: Endpoint, status: int, body: str, headers: Mapping[str, str]
) -> ModelError:
    said = _servers_words(body)
    cause = f"{server_name(endpoint)} answered {status}" + (f" ({said})." if said else ".")
    if status == 402 or "insufficient_quota" in body:
        fix = "The account is out of credit: top it up, or choose another --model."
    elif status in (408, 409, 429) or status >= 500:
        return PassingError(cause, status=status, retry_after=_retry_after(headers))
    elif status in (401, 403):
        variable = endpoint.api_key_env or "DESKHAND_API_KEY"
        verdict = "The key was refused: check" if endpoint.api_key else "It needs a key: set"
        fix = f"{verdict} {variable}. {endpoint.key_hint}".strip()
    elif status in (404, 405) or status < 400:
        fix = f"Check --model ({endpoint.id}) and --base-url, which usually ends in /v1."
    elif any(sign in said.lower() for sign in ("context", "too long", "too large")):
        fix = "The prompt is too long: set the model's context_tokens to what the server allows."
    elif "tool" in said.lower() and endpoint.protocol == "native":
        fix = "If the model has no function calling, use --protocol text."
    else:
        fix = f"Check --model ({endpoint.id}), --protocol and the model's settings."
    return ModelError(f"{cause} {fix}", status=status)


def from_payload(endpoint: Endpoint, error: object) -> ModelError:
    """An error that came inside a 200 response. With no status of its own, it counts as a 500."""
    code = str(error.get("code") or error.get("status")) if isinstance(error, dict) else ""
    status = int(code) if code.isdecimal() and 400 <= int(code) < 600 else 500
    return from_status(endpoint, status, json.dumps({"error": error}), {})


def _servers_words(body: str) -> str:
    try:
        said = json.loads(body)
    except (ValueError, RecursionError):
        said = "" if body.lstrip().startswith("<") else body
    for name in ("error", "detail", "message", "error_msg"):
        if isinstance(said, dict):
            said = said.get(name) or said
    return one_line(str(said or ""), 200).rstrip(".")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("Retry-After", "")
    try:
        seconds = float(value)
    except ValueError:
        parsed = email.utils.parsedate_tz(value)
        if parsed is None:
            return None
        seconds = email.utils.mktime_tz(parsed) - datetime.datetime.now().timestamp()
    return max(seconds, 0) if math.isfinite(seconds) else None
