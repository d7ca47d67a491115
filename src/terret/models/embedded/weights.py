"""A model's safetensors files.

They are read here because the library needs ml_dtypes for bfloat16, and that takes seconds to import.
"""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from terret.models.embedded.config import Config, weight_files

Floats = NDArray[np.float32]
EMBEDDING = "model.embed_tokens"
_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_ALL = slice(None)
_LONGEST_HEADER = 100_000_000  # bytes, as the format has it


class _Entry(msgspec.Struct):
    dtype: str
    shape: tuple[int, ...]
    data_offsets: tuple[int, int]


class Weights:
    """Maps the files, so that a model never has to fit in memory at full precision."""

    def __init__(self, folder: Path) -> None:
        self._paths = [folder / name for name in weight_files(folder)]
        self._tensors: dict[str, NDArray[Any]] = {}
        for path in self._paths:
            try:
                self._tensors |= _map(path)
            except ValueError as error:
                raise ValueError(f"its {path.name} is damaged ({error})") from None

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def _tensor(self, name: str) -> NDArray[Any]:
        if name not in self._tensors:
            raise ValueError(f"its weights lack {name} as floating-point numbers")
        return self._tensors[name]

    def shape(self, name: str) -> tuple[int, ...]:
        return self._tensor(name).shape

    def rows(self, name: str, which: slice | list[int] = _ALL) -> Floats:
        rows = self._tensor(name)[which]
        if rows.dtype == np.uint16:  # bfloat16 is the upper half of a float32
            return (rows.astype(np.uint32) << 16).view(np.float32)
        return rows.astype(np.float32)

    def fingerprint(self, config: Config) -> str:
        stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in self._paths]
        return hashlib.sha256(repr((config, stamps)).encode()).hexdigest()[:16]


def _map(path: Path) -> dict[str, NDArray[Any]]:
    file = np.asarray(np.memmap(path, np.uint8, "r"))
    start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    if start > _LONGEST_HEADER:
        raise ValueError("it is not a safetensors file")
    header = msgspec.json.decode(file[8:start].tobytes(), type=dict[str, msgspec.Raw])
    header.pop("__metadata__", None)
    entries = {name: msgspec.json.decode(raw, type=_Entry) for name, raw in header.items()}
    return {
        name: file[start:][slice(*entry.data_offsets)].view(_TYPES[entry.dtype]).reshape(entry.shape)
        for name, entry in entries.items()
        if entry.dtype in _TYPES
    }
