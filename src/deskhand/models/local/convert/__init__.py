"""Converts a model's safetensors to a 4-bit GGUF file, without PyTorch."""

from deskhand.models.local.convert.writer import convert

__all__ = ["convert"]
