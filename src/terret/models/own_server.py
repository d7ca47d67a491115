"""A server that the user runs: its window and tool support depend on how it was started, so ask it."""

import contextlib
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from terret.core.messages import Delta, DeltaKind, ModelInfo, Reply, Request
from terret.core.ports import Model
from terret.models.endpoints import Endpoint
from terret.models.http import Http
from terret.models.presets import Server
from terret.models.settings import ModelSettings
from terret.models.text_calls import TextCalls

ASK_SECONDS = 2
CRAMPED_WINDOW = 16_000
_PAGES = {
    Server.OLLAMA: ("/api/ps", "Start it with OLLAMA_CONTEXT_LENGTH=32768 or more."),
    Server.LM_STUDIO: ("/api/v0/models", "Load the model with a longer context."),
    Server.LLAMA_CPP: ("/props", "Start it with a larger --ctx-size."),
    Server.VLLM: ("/v1/models", "Start it with a larger --max-model-len."),
}


class Loaded(Struct, frozen=True):
    window: int
    takes_tools: bool = True


class OwnServer:
    """`info` changes once the server has told what it loaded. Settings outrank what it tells."""

    def __init__(
        self, model: Model, server: Server, endpoint: Endpoint, http: Http, settings: ModelSettings
    ) -> None:
        self._model = model
        self._server = server
        self._endpoint = endpoint
        self._http = http
        self._settings = settings
        self._loaded: Loaded | None = None
        self._replied = False

    @property
    def info(self) -> ModelInfo:
        if self._loaded is None or self._settings.context_window:
            return self._model.info
        return replace(self._model.info, context_window=self._loaded.window)

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        await self._ask(on_delta)
        reply = await self._model.complete(request, on_delta)
        await self._ask(on_delta)  # Ollama and LM Studio load a model only when it is first used.
        self._replied = True
        return reply

    async def close(self) -> None:
        await self._model.close()

    async def _ask(self, on_delta: Callable[[Delta], None]) -> None:
        if self._loaded or self._replied:
            return
        path, advice = _PAGES[self._server]
        page = await self._http.look(self._endpoint.url(path, beside=True), ASK_SECONDS)
        with contextlib.suppress(LookupError, TypeError, AttributeError, ValueError):
            self._loaded = _loaded(self._server, page, self.info.name.partition("/")[2])
        if self._loaded is None:
            return
        label, window = self._endpoint.label, self._loaded.window
        if window < (self._settings.context_window or CRAMPED_WINDOW):
            on_delta(
                Delta(
                    DeltaKind.NOTICE, f"{label} gives this model a window of only {window:,} tokens. {advice}"
                )
            )
        if not self._loaded.takes_tools and not self.info.profile.text_calls:
            notice = f"{label} drops tools, since this model's chat template has none."
            if self._settings.text_calls is None:
                self._model = TextCalls(self._model)
                notice += " Calls travel in the text instead."
            on_delta(Delta(DeltaKind.NOTICE, notice))


def _loaded(server: Server, page: Any, model: str) -> Loaded | None:
    takes_tools = True
    match server:
        case Server.LLAMA_CPP:
            window = page["default_generation_settings"]["n_ctx"]
            takes_tools = page.get("chat_template_caps", {}).get("supports_tools", True)
        case Server.OLLAMA:
            windows = {
                row["name"].removesuffix(":latest"): row.get("context_length") for row in page["models"]
            }
            window = windows[model.removesuffix(":latest")]
        case Server.LM_STUDIO:
            window = {row["id"]: row.get("loaded_context_length") for row in page["data"]}[model]
        case Server.VLLM:
            window = {row["id"]: row.get("max_model_len") for row in page["data"]}[model]
    return Loaded(int(window), takes_tools) if window else None
