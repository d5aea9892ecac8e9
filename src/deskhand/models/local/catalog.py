"""The local models that Deskhand knows by name, as data."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


def _no_thinking() -> dict[str, Any]:
    # Thinking takes minutes on a CPU. A template without this switch ignores it.
    return {"chat_template_kwargs": {"enable_thinking": False}}


@dataclass(frozen=True, kw_only=True)
class LocalSpec:
    """A local model: where it comes from, and how to talk to it."""

    name: str
    title: str
    protocol: Literal["native", "guided"] = "native"
    context_tokens: int = 8192
    max_tokens: int = 1024
    extra_body: dict[str, Any] = field(default_factory=_no_thinking, hash=False)
    download_bytes: int = 0
    """About the size of the GGUF file. The weights to convert are three times as large."""
    gguf: tuple[str, str] | None = None
    """The repository and file name of the publisher's GGUF."""
    weights: str | None = None
    """The repository of safetensors to convert when the GGUF can't be had."""
    pre_tokenizer: str = "default"
    """llama.cpp's name for the way that this model splits text. Conversion records it."""
    path: Path | None = None
    """The user's own GGUF file."""


_BEST_FIRST = (
    LocalSpec(
        name="qwen3-4b",
        title="Qwen3-4B",
        download_bytes=2_500_000_000,
        gguf=("Qwen/Qwen3-4B-GGUF", "Qwen3-4B-Q4_K_M.gguf"),
        weights="Qwen/Qwen3-4B",
        pre_tokenizer="qwen2",
    ),
    LocalSpec(
        name="smollm3",
        title="SmolLM3-3B",
        download_bytes=1_920_000_000,
        gguf=("ggml-org/SmolLM3-3B-GGUF", "SmolLM3-Q4_K_M.gguf"),
        weights="HuggingFaceTB/SmolLM3-3B",
        pre_tokenizer="smaug-bpe",
    ),
    LocalSpec(
        name="smollm2",
        title="SmolLM2-1.7B-Instruct",
        protocol="guided",
        download_bytes=1_060_000_000,
        gguf=("HuggingFaceTB/SmolLM2-1.7B-Instruct-GGUF", "smollm2-1.7b-instruct-q4_k_m.gguf"),
        weights="HuggingFaceTB/SmolLM2-1.7B-Instruct",
        pre_tokenizer="smollm",
    ),
)

CATALOG: dict[str, LocalSpec] = {spec.name: spec for spec in _BEST_FIRST}
