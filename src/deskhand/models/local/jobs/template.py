"""Mends a known fault in a model's chat template, as the model is loaded."""

import re

# SmolLM3 closes its system message inside the branch for tools, so not when there are none.
_CLOSED_ONLY_WITH_TOOLS = re.compile(
    r"""(?P<tools>\{%- if xml_tools or python_tools\b.*?\{\{- "\\n\\n" -\}\}\s*)"""
    r"""(?P<close>\{\{- "<\|im_end\|>\\n" -\}\}\s*)"""
    r"""(?P<endif>\{%- endif -%\}\s*)""",
    re.DOTALL,
)


def mend(template: str) -> str | None:
    """The template without the fault, or None if it doesn't have it."""
    mended, count = _CLOSED_ONLY_WITH_TOOLS.subn(r"\g<tools>\g<endif>\g<close>", template, count=1)
    return mended if count else None
