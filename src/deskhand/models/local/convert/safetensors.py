"""Reads tensors a few rows at a time. The safetensors package would map whole files."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

_TYPES = {"BF16": ml_dtypes.bfloat16, "F16": np.float16, "F32": np.float32}


@dataclass(frozen=True)
class StoredTensor:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    path: Path
    offset: int

    def rows(self, start: int, stop: int) -> NDArray[np.float32]:
        width = math.prod(self.shape[1:])
        count = min(stop, self.shape[0]) - start
        offset = self.offset + start * width * self.dtype.itemsize
        values = np.fromfile(self.path, self.dtype, count * width, offset=offset)
        return values.astype(np.float32).reshape(count, *self.shape[1:])


def list_tensors(path: Path) -> list[StoredTensor]:
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
    header.pop("__metadata__", None)
    return [
        StoredTensor(
            name,
            tuple(entry["shape"]),
            np.dtype(_TYPES[entry["dtype"]]),
            path,
            data_start + entry["data_offsets"][0],
        )
        for name, entry in header.items()
    ]
