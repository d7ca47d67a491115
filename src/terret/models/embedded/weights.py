"""A model's safetensors files."""

import hashlib
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, which most weights are stored in)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from terret.models.embedded.config import Config, weight_files

Floats = NDArray[np.float32]


class Weights:
    """Reads tensors on demand, so that a model never has to fit in memory at full precision."""

    def __init__(self, folder: Path) -> None:
        self._paths = [folder / name for name in weight_files(folder)]
        try:
            files: list[Any] = [safe_open(path, framework="numpy") for path in self._paths]
        except SafetensorError as error:
            raise ValueError(f"its weights are damaged ({error})") from None
        self._files = {name: file for file in files for name in file.keys()}  # noqa: SIM118

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def shape(self, name: str) -> list[int]:
        return list(self._tensor(name).get_shape())

    def rows(self, name: str, start: int = 0, count: int | None = None) -> Floats:
        total = self.shape(name)[0]
        stop = total if count is None else min(total, start + count)
        return np.asarray(self._tensor(name)[start:stop], dtype=np.float32)

    def _tensor(self, name: str) -> Any:
        if name not in self._files:
            raise ValueError(f"its weights lack {name}")
        return self._files[name].get_slice(name)

    def fingerprint(self, config: Config) -> str:
        stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in self._paths]
        return hashlib.sha256(repr((config, stamps)).encode()).hexdigest()[:16]
