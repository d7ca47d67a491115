"""Where a model's files come from: a folder, the hub's cache, or the hub."""

import logging
import os.path
import re
from pathlib import Path
from typing import Any

from terret.core.errors import Fault, ModelError, UsageError
from terret.core.messages import DeltaKind
from terret.models.embedded.caller import Caller
from terret.models.embedded.config import INDEX, read_config, weight_files

_REQUIRED = ("config.json", "tokenizer.json", "tokenizer_config.json")
_OPTIONAL = ("generation_config.json", "chat_template.jinja", INDEX)
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_NEEDS = "It needs config.json, tokenizer.json, tokenizer_config.json and the weights as safetensors"


def locate(name: str) -> Path | str:
    """A checked folder, or a hub id."""
    path = os.path.abspath(os.path.expanduser(name))
    if os.path.isdir(path):
        if missing := _missing(Path(path)):
            raise UsageError(f"{path} holds no model: {missing} is missing. {_NEEDS}.")
        return Path(path)
    if os.path.isfile(path):
        raise UsageError(f"{path} is a file. Name a model's folder, or serve a GGUF file with llama.cpp.")
    if not _HUB_ID.fullmatch(name):
        raise UsageError(
            f"{name} is neither a folder nor a hub id. Use --model local/OWNER/NAME or local/./FOLDER."
        )
    return name


def _missing(folder: Path) -> str | None:
    try:
        names = [*_REQUIRED, *weight_files(folder)]
    except (OSError, ValueError):
        return f"a readable {INDEX}"
    return next((name for name in names if not (folder / name).is_file()), None)


def cached(hub_id: str) -> Path | None:
    """The model's folder, if all of it is on disk. Sends nothing."""
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(hub_id, "config.json")
    except (OSError, ValueError):
        return None
    return Path(config).parent if isinstance(config, str) and not _missing(Path(config).parent) else None


def download(hub_id: str, caller: Caller) -> Path:
    import huggingface_hub as hub

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        offered = {file.rfilename for file in hub.model_info(hub_id, timeout=30).siblings or ()}
    except Exception as error:
        raise _explain(hub_id, error) from None
    if not offered.issuperset(_REQUIRED) or not offered & {INDEX, "model.safetensors"}:
        raise ModelError(Fault.REQUEST, f"{hub_id} lacks a file. {_NEEDS}: name the original model.")
    for name in sorted(offered.intersection(_REQUIRED + _OPTIONAL)):
        folder = _fetch(hub_id, name, caller).parent
    # Refuse an unsupported model before its gigabytes, not after.
    gigabytes = 2 * read_config(folder).parameters / 1e9
    caller.send(DeltaKind.NOTICE, f"Downloading {hub_id} (about {gigabytes:.1f} GB), once.")
    for name in weight_files(folder):
        _fetch(hub_id, name, caller)
    return folder


def _fetch(hub_id: str, name: str, caller: Caller) -> Path:
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm  # type: ignore[import-untyped]

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            # None leaves it out where stderr is not a terminal. Position 1 is clear of the status line.
            hidden = None if name.endswith(".safetensors") else True
            super().__init__(**options | {"disable": hidden, "leave": False, "position": 1})

        def update(self, n: float = 1) -> None:
            caller.check()
            super().update(n)

    try:
        return Path(hf_hub_download(hub_id, name, tqdm_class=Bar))
    except Exception as error:
        raise _explain(hub_id, error) from None


def _explain(hub_id: str, error: Exception) -> Exception:
    from huggingface_hub.errors import HFValidationError, OfflineModeIsEnabled

    # The client wraps a refusal in an error about its own cache.
    cause = error.__cause__ or error
    status = getattr(getattr(cause, "response", None), "status_code", None)
    if status in (401, 403, 404) or isinstance(error, HFValidationError):
        return ModelError(
            Fault.REQUEST,
            f"The hub refused {hub_id} ({status or 'not a valid id'}). Check the name; for a gated or "
            "private model, accept its terms on the hub and set HF_TOKEN.",
        )
    if isinstance(cause, OfflineModeIsEnabled):
        return ModelError(Fault.REQUEST, f"{hub_id} is not downloaded yet. Unset HF_HUB_OFFLINE to get it.")
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
        return error  # the disk's fault
    return ModelError(
        Fault.NETWORK,
        f"Could not download {hub_id} ({status or str(cause).partition(chr(10))[0]}). Check the connection, "
        "set HF_ENDPOINT to a mirror, or name a folder that holds the model.",
    )
