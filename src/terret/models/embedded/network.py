"""Runs a converted model with ONNX Runtime, and keeps its attention cache between requests."""

import math
import mmap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

from terret.core.errors import Fault, ModelError
from terret.models.embedded.config import Config
from terret.models.embedded.weights import EMBEDDING, Floats, Weights


class Network:
    def __init__(self, config: Config, weights: Weights, graph: Path, window: int) -> None:
        onnxruntime.disable_telemetry_events()  # in case the host program loaded the library first
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Spinning threads would take the cores from the commands that the agent runs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # the library's errors share no narrower base
            graph.unlink()
            raise ModelError(
                Fault.REQUEST,
                f"The converted weights are damaged, or too large for this machine ({error}). "
                "Try again, which converts them afresh, or choose a smaller model.",
            ) from None
        self._weights = weights
        self._tokens: list[int] = []
        self._binding = self._session.io_binding()
        self._logits = np.zeros((1, 1, config.vocab_size), np.float32)
        # The binding holds only pointers, so the arrays are kept here.
        self._arrays = _rotations(config, window)
        self._binding.bind_ortvalue_output("logits", onnxruntime.OrtValue.ortvalue_from_numpy(self._logits))
        for name, array in self._arrays.items():
            self._binding.bind_cpu_input(name, array)
        for name in config.caches:
            # One buffer as input and output is extended in place.
            self._arrays[name] = _blank(1, config.kv_heads, window, config.head_size)
            cache = onnxruntime.OrtValue.ortvalue_from_numpy(self._arrays[name])
            self._binding.bind_ortvalue_input(name, cache)
            self._binding.bind_ortvalue_output(f"new.{name}", cache)

    def rewind(self, prompt: Sequence[int]) -> int:
        """Keep what the cache shares with `prompt`, less its last token, and return how much that is."""
        limit = min(len(self._tokens), len(prompt) - 1)
        shared = next((index for index in range(limit) if self._tokens[index] != prompt[index]), limit)
        del self._tokens[shared:]
        return shared

    def feed(self, tokens: Sequence[int]) -> Floats:
        """Append tokens, and return the scores for the next one."""
        total = len(self._tokens) + len(tokens)
        embedded = self._weights.rows(f"{EMBEDDING}.weight", list(tokens))
        inputs = {
            "embedded": embedded[None],
            "last": np.array([total - 1], np.int32),
            "total": np.array(total, np.int32),
        }
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)
        self._session.run_with_iobinding(self._binding)
        self._tokens += tokens
        return self._logits.ravel().copy()


def _blank(*shape: int) -> Floats:
    """Takes memory only as it fills. np.zeros asks for huge pages, which one token would touch all of."""
    memory = mmap.mmap(-1, 4 * math.prod(shape), flags=mmap.MAP_PRIVATE)
    return np.frombuffer(memory, np.float32).reshape(shape)


def _rotations(config: Config, window: int) -> dict[str, Floats]:
    rope = config.rope
    frequencies = (rope.rope_theta or config.rope_theta) ** -(
        np.arange(0, config.head_size, 2) / config.head_size
    )
    if rope.kind == "llama3":
        turns = rope.original_max_position_embeddings * frequencies / (2 * np.pi)
        kept = np.clip((turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor), 0, 1)
        frequencies = frequencies * (kept + (1 - kept) / rope.factor)
    angles = np.outer(np.arange(window), frequencies)
    return {"cos": np.cos(angles).astype(np.float32), "sin": np.sin(angles).astype(np.float32)}
