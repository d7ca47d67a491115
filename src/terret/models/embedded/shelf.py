"""Converted models, kept beside the hub's cache."""

import fcntl
import shutil
from pathlib import Path

from huggingface_hub import constants

from terret.core.messages import DeltaKind
from terret.models.embedded.caller import Caller
from terret.models.embedded.config import Config
from terret.models.embedded.weights import Weights

_VERSION = 1  # raise it when the graph changes


def converted(config: Config, weights: Weights, caller: Caller) -> Path:
    """The graph's file. It is made once, and appears whole or not at all."""
    folder = Path(constants.HF_ASSETS_CACHE, "terret", f"v{_VERSION}", weights.fingerprint(config))
    graph, draft = folder / "model.onnx", folder / "draft"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not graph.exists():
            caller.send(DeltaKind.NOTICE, "Converting the weights to 8 bits, once.")
            from terret.models.embedded.graph import convert

            folder.mkdir(exist_ok=True)
            try:
                draft.write_bytes(convert(config, weights, folder, caller))
            except BaseException:
                shutil.rmtree(folder)
                raise
            draft.rename(graph)
    return graph
