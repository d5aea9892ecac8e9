"""Recognises a server's complaint that the prompt doesn't fit, and the limit that it names."""

import re

_LIMIT = r"(\d{1,3}(?:,\d{3}){1,2}|\d{1,9})\b"
_WITH_LIMIT = [
    re.compile(lead + _LIMIT)
    for lead in (
        r"maximum context length (?:is|of) ",  # OpenAI, DeepSeek, vLLM
        r"input tokens exceed the configured limit of ",  # OpenAI
        r"range of input length should be \[\d+, ?",  # Qwen
        r"context length is only ",  # vLLM
        r"longer than the maximum model length of ",  # vLLM
        r"exceeds the available context size \(",  # llama.cpp
        r"exceed_context_size_error.{0,200}?\"n_ctx\": ?",  # llama.cpp
        r"prompt is too long: \d+ tokens (?:>|\\u003e) ",  # Anthropic
        r"exceed context limit: \d+ \+ \d+ (?:>|\\u003e) ",  # Anthropic
        r"input token count.{0,20} exceeds the maximum number of tokens allowed \(?",  # Gemini
    )
]
_WITHOUT_LIMIT = re.compile(
    r"context[_ ](?:length|window|size)[_ ](?:has been )?exceeded|exceed_context_size_error"
    r"|exceeds the (?:available |model's )?context (?:length|window|size)"
    r"|maximum context length|(?:prompt|input) (?:is )?too long"
    r"|input token count.{0,20} exceeds the maximum"
)
# Some servers echo the prompt after their complaint.
_READ_CHARS = 2000


def is_overflow(body: str) -> bool:
    return limit_in(body) is not None or bool(_WITHOUT_LIMIT.search(body[:_READ_CHARS].lower()))


def limit_in(body: str) -> int | None:
    text = body[:_READ_CHARS].lower()
    found = next(filter(None, (pattern.search(text) for pattern in _WITH_LIMIT)), None)
    return int(found[1].replace(",", "")) or None if found else None
