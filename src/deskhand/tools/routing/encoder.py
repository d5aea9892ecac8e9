"""Runs an ONNX sentence model."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from deskhand.core import jsontext

Vectors = NDArray[np.float32]

MAX_TOKENS = 128


class Encoder:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        #: Changes when the model does.
        self.identity = repr(
            [(p.resolve(), p.stat().st_size, p.stat().st_mtime_ns) for p in (weights, tokenizer)]
        )
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # idle workers spin, on cores that a local model needs
        options.log_severity_level = 4  # failures are raised as well
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def encode(self, text: str) -> Vectors:
        """A row for each token. No batches: in 8 bits, their texts affect each other."""
        ids = np.array([self._tokenizer.encode(jsontext.encodable(text)).ids or [0]], np.int64)
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        [output] = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        return np.atleast_2d(output).astype(np.float32)
