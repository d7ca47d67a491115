"""Short ways to put a request to a scripted server."""

import contextlib

import pytest

from support.model_server import KEY
from terret.core.errors import ModelError
from terret.core.messages import Request, ToolMessage, ToolSpec, UserMessage
from terret.models.catalog import ModelSettings, key_variables, open_model
from terret.models.settings import Prices

PROTOCOLS = ("chat", "responses", "anthropic", "gemini")
KEYS = dict.fromkeys(key_variables({}), KEY)
PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ = ToolSpec("read", "Read a file.", PATH)
GOAL = UserMessage("Fix the bug.")

each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def request(*messages, **options):
    return Request(**{"system": "Be brief.", "messages": messages or [GOAL], "tools": (READ,)} | options)


def results(reply, text="ok", **options):
    return [ToolMessage(call_id=call.id, name=call.name, text=text, **options) for call in reply.calls]


def connect(server, name=None, settings=None, **options):
    """The server's model, at a fixed price so that no test waits for the price list."""
    name = name or server.model
    models = {name: ModelSettings(**{"prices": Prices(input=1, output=2)} | (settings or {}))}
    return open_model(name, **{"base_url": server.url, "environ": KEYS, "models": models} | options)


def ignore(delta):
    pass


async def ask(server, asked=None, on_delta=ignore, **options):
    model = connect(server, **options)
    async with closing(model):
        return await model.complete(asked or request(), on_delta)


async def failure(server, asked=None, **options):
    with pytest.raises(ModelError) as caught:
        await ask(server, asked, **options)
    return caught.value


@contextlib.asynccontextmanager
async def closing(model):
    try:
        yield model
    finally:
        await model.close()
