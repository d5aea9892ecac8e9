"""Mends a known fault in a model's chat template, as the model is loaded."""

import re
import struct
from pathlib import Path

# The key, then GGUF's code for a string. gguf.GGUFReader would spend seconds on the vocabulary.
_TEMPLATE_KEY = b"tokenizer.chat_template" + struct.pack("<I", 8)
_HEADER_BYTES = 32 * 2**20

# SmolLM3 closes its system message inside the branch for tools, so not when there are none.
_CLOSED_ONLY_WITH_TOOLS = re.compile(
    r"""(?P<tools>\{%- if xml_tools or python_tools\b.*?\{\{- "\\n\\n" -\}\}\s*)"""
    r"""(?P<close>\{\{- "<\|im_end\|>\\n" -\}\}\s*)"""
    r"""(?P<endif>\{%- endif -%\}\s*)""",
    re.DOTALL,
)


def mended_template(path: Path) -> str | None:
    """The GGUF file's template without the fault, or None if it doesn't have it."""
    with path.open("rb") as file:
        rest = file.read(_HEADER_BYTES).partition(_TEMPLATE_KEY)[2]
    template = rest[8 : 8 + int.from_bytes(rest[:8], "little")].decode(errors="replace")
    mended, count = _CLOSED_ONLY_WITH_TOOLS.subn(r"\g<tools>\g<endif>\g<close>", template, count=1)
    return mended if count else None
