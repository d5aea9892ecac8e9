"""Keeps keys and passwords out of text that a model, a log or a store will get."""

import os
import re

_HIDDEN = "[hidden]"
# Shorter values are placeholders such as EMPTY, and hiding them would mangle ordinary words.
_SHORTEST_SECRET = 8
_SECRET_VARIABLE = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET)$|PASSW(OR)?D$", re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(
    r"""(?P<label>
        ://[^\s/:@]{0,200}:(?=[^\s/]{1,500}@)
      | \b(?:bearer|authorization["']?:\ ?["']?(?:basic|token))\s+(?=[\w.~+/=-]{8})
      | (?:[_?&-]key|apikey|appid|secret|passw(?:or)?d|pwd|token|signature)
        ["']?\ ?[=:]\ ?(?![a-z]+\ [a-z]+\b(?![=:])|\[hidden)["']?
      | \b(?=(?:sk|gh[pous]|xox[abp]|tvly|bce)[_-][\w/-]{12}|(?-i:AKIA|AIza|eyJ)[\w-]{16})
    )(?:(?<=')[^'\n]{1,500}(?=')|(?<=")[^"\n]{1,500}(?=")|[^\s/]{1,500}(?=@)|[^\s"'&,;)]+)""",
    re.IGNORECASE | re.VERBOSE,
)

_known: frozenset[str] = frozenset()


def remember(secret: str | None) -> None:
    """Hide this value from now on, wherever it turns up."""
    global _known
    if secret and len(secret) >= _SHORTEST_SECRET:
        _known |= {secret}


def remember_environment() -> None:
    """Hide the environment's API keys. Other variables may be common words, such as `postgres`."""
    for name in os.environ:
        if name.endswith("_API_KEY"):
            remember(os.environ[name])


def hide_known(text: str) -> str:
    """Hide remembered values only. Safe for data, since it guesses nothing."""
    for secret in _known:
        text = text.replace(secret, _HIDDEN)
    return text


def redact(text: str) -> str:
    """Hide known secrets and whatever looks like one. For error messages."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and _SECRET_VARIABLE.search(name):
            text = text.replace(value, _HIDDEN)
    return _SECRET_IN_TEXT.sub(rf"\g<label>{_HIDDEN}", hide_known(text))


def looks_secret(name: str, value: str) -> bool:
    is_named_so = len(value) >= _SHORTEST_SECRET and _SECRET_VARIABLE.search(name)
    return bool(is_named_so) or redact(value) != value


def one_line(text: str, limit: int = 300) -> str:
    """Make someone else's error message safe and short enough to quote."""
    line = " ".join(redact(text[: limit * 20]).split())
    return line if len(line) <= limit else line[:limit] + "…"
