"""Words a failed request as one line with its cause and its fix, and says whether to retry."""

import datetime
import email.utils
import json
import math
from collections.abc import Mapping

from deskhand.core.errors import ContextExceeded, ModelError
from deskhand.core.http import shown_url
from deskhand.core.secrets import one_line
from deskhand.models import overflow
from deskhand.models.endpoint import Endpoint

PROXY_FIX = "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
# OpenAI's and Anthropic's words, which come with a 429 and a 400.
_NO_CREDIT = ("insufficient_quota", "credit balance is too low")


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
    if endpoint.litellm:
        setting = endpoint.url_setting
    return f"Check the address ({setting}). {endpoint.connect_hint}".strip()


def not_the_api(endpoint: Endpoint, body: bytes = b"") -> ModelError:
    said = f" ({one_line(body.decode(errors='replace'), 150)})" if body else ""
    api = f"{endpoint.provider}'s" if endpoint.litellm else "an OpenAI-compatible"
    return ModelError(
        f"{server_name(endpoint)} doesn't answer like {api} API{said}. Check {_address(endpoint)}."
    )


def ended_early(endpoint: Endpoint) -> PassingError:
    return PassingError(f"{server_name(endpoint)} ended its stream before the reply did.")


def from_status(
    endpoint: Endpoint, status: int, body: str, headers: Mapping[str, str]
) -> ModelError:
    said = _servers_words(body)
    cause = f"{server_name(endpoint)} answered {status}" + (f" ({said})." if said else ".")
    # A 429 speaks of tokens too, but of those in a minute.
    if status != 429 and overflow.is_overflow(body):
        limit = overflow.limit_in(body)
        fix = f"set the model's context_tokens to {limit or 'what the server allows'}."
        return ContextExceeded(f"{cause} The prompt is too long: {fix}", status=status, limit=limit)
    if status == 402 or any(sign in body for sign in _NO_CREDIT):
        fix = "The account is out of credit: top it up, or choose another --model."
    elif status in (408, 409, 429) or status >= 500:
        return PassingError(cause, status=status, retry_after=_retry_after(headers))
    elif status == 407:
        fix = f"The proxy wants a user name and password. {PROXY_FIX}"
    elif status in (401, 403) or "API_KEY_INVALID" in body:  # Gemini says so with a 400
        variable = endpoint.api_key_env or "DESKHAND_API_KEY"
        verdict = "The key was refused: check" if endpoint.api_key else "It needs a key: set"
        fix = f"{verdict} {variable}. {endpoint.key_hint}".strip()
    elif status in (404, 405) or status < 400:
        fix = f"Check --model ({endpoint.id}) and {_address(endpoint)}."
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


def _address(endpoint: Endpoint) -> str:
    return endpoint.url_setting if endpoint.litellm else "--base-url, which usually ends in /v1"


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
