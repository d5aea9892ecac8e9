"""Quantizes each tensor in small pieces and streams it into the GGUF file."""

import contextlib
import json
import math
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Quantization

from deskhand.core.errors import SetupError
from deskhand.models.local.catalog import LocalSpec
from deskhand.models.local.convert import metadata
from deskhand.models.local.convert.safetensors import StoredTensor, list_tensors

_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
}
# For these, llama.cpp rotates neighbouring values of a head, where the weights pair its halves.
_INTERLEAVED_ROTATION = {gguf.MODEL_ARCH.LLAMA, gguf.MODEL_ARCH.SMOLLM3}
_PIECE_VALUES = 2**18
_THREADS = min(8, os.cpu_count() or 1)


@dataclass(frozen=True)
class _Tensor:
    """A tensor as it will be written."""

    name: str
    source: StoredTensor
    head_size: int
    interleave: bool

    @property
    def quantization(self) -> Quantization:
        if len(self.source.shape) == 1:
            return Quantization.F32
        # These two suffer most from rounding.
        if self.name in ("token_embd.weight", "output.weight"):
            return Quantization.Q8_0
        return Quantization.Q4_0

    @property
    def size(self) -> int:
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[self.quantization]
        return math.prod(self.source.shape) // block_values * block_bytes

    @property
    def piece_starts(self) -> range:
        """The first row of each piece. A piece holds whole heads."""
        head_values = self.head_size * math.prod(self.source.shape[1:])
        return range(0, self.source.shape[0], self.head_size * max(1, _PIECE_VALUES // head_values))

    def piece(self, start: int) -> bytes:
        rows = self.source.rows(start, start + self.piece_starts.step)
        if self.interleave:
            halves = rows.reshape(-1, 2, self.head_size // 2, rows.shape[1])
            rows = halves.swapaxes(1, 2).reshape(rows.shape)
        return gguf.quantize(rows, self.quantization).tobytes()


def convert(
    sources: Mapping[str, Path], out: Path, spec: LocalSpec, on_tensor: Callable[[int, int], None]
) -> None:
    """Write `out` from a repository's files, given by name. Calls `on_tensor(done, total)`."""
    config = json.loads(sources["config.json"].read_bytes())
    architecture = _ARCHITECTURES.get(config["model_type"])
    if architecture is None or config.get("rope_scaling"):
        raise SetupError(
            f"Can't convert {spec.title}'s architecture. Give the path of a .gguf file instead."
        )
    tensors = _plan(sources, config, architecture)
    on_tensor(0, len(tensors))
    with contextlib.closing(gguf.GGUFWriter(out, gguf.MODEL_ARCH_NAMES[architecture])) as writer:
        writer.add_name(spec.title)
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        metadata.add_dimensions(writer, config)
        metadata.add_tokenizer(writer, sources, config["vocab_size"], spec.pre_tokenizer)
        for tensor in tensors:
            writer.add_tensor_info(
                tensor.name, tensor.source.shape, np.dtype("f4"), tensor.size, tensor.quantization
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
    with out.open("ab") as file, ThreadPoolExecutor(_THREADS) as pool:
        writer.write_padding(file, file.tell())
        for done, tensor in enumerate(tensors, 1):
            file.writelines(pool.map(tensor.piece, tensor.piece_starts))
            writer.write_padding(file, tensor.size)
            on_tensor(done, len(tensors))


def _plan(
    sources: Mapping[str, Path], config: dict[str, Any], architecture: gguf.MODEL_ARCH
) -> list[_Tensor]:
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    shards = [sources[name] for name in sorted(sources) if name.endswith(".safetensors")]
    tensors = []
    for source in (tensor for shard in shards for tensor in list_tensors(shard)):
        name = names.get_name(source.name, try_suffixes=(".weight",))
        if name is None:
            raise SetupError(
                f"Can't convert the tensor {source.name!r}. Give the path of a .gguf file instead."
            )
        rotated = name.endswith((".attn_q.weight", ".attn_k.weight"))
        interleave = rotated and architecture in _INTERLEAVED_ROTATION
        tensors.append(_Tensor(name, source, metadata.head_size(config), interleave))
    return tensors
