import asyncio
import time

import pytest

from support.model_server import ModelServer, raw, say
from terret.core.errors import Fault, ModelError
from terret.core.messages import Request, UserMessage
from terret.models.catalog import open_model

REQUEST = Request(system="Be brief.", messages=[UserMessage("Hello")])


def hang_up(_):
    raise ConnectionError


async def test_a_kept_connection_that_the_server_closes_is_replaced_once():
    with ModelServer([say("One"), hang_up, say("Two"), hang_up, hang_up, say("Never")]) as server:
        model = open_model(server.model, base_url=server.url, environ={})
        assert [(await model.complete(REQUEST, print)).text for _ in range(2)] == ["One", "Two"]
        with pytest.raises(ModelError) as failure:
            await model.complete(REQUEST, print)
        await model.close()
    assert (failure.value.fault, len(server.requests)) == (Fault.NETWORK, 5)


async def test_a_cancel_that_arrives_together_with_data_is_not_lost():
    def pings():
        for _ in range(2000):
            yield b": keep-alive\n\n"
            time.sleep(0.001)

    with ModelServer(lambda _: raw(pings())) as server:
        model = open_model(server.model, base_url=server.url, environ={})
        for _ in range(20):
            reply = asyncio.create_task(model.complete(REQUEST, print))
            await asyncio.sleep(0.01)
            time.sleep(0.005)  # data comes in while the loop is busy
            reply.cancel()
            await asyncio.wait([reply])
            assert reply.cancelled()
        await model.close()
