import sys
from datetime import UTC, datetime

import pytest

from support.asking import KEYS, ask
from support.model_server import ModelServer, raw, say
from terret.core.messages import Usage
from terret.models.presets import PRESETS
from terret.models.prices import cost_at

COUNTS = {"input_tokens": 1_000_000, "cached_tokens": 0, "output_tokens": 0}


def test_costs_agree_with_the_price_lists_own_sums():
    import genai_prices

    from terret.models.price_list import rates_of

    entries = [(preset.price_list, preset.default_model) for preset in PRESETS.values() if preset.price_list]
    for provider, model in [*entries, ("anthropic", "claude-sonnet-4-5"), ("google", "gemini-2.5-pro")]:
        for tokens, hour in [(5000, 2), (5000, 12), (600_000, 7), (600_000, 20)]:
            now = datetime(2026, 12, 1, hour, tzinfo=UTC)
            ours = Usage(input_tokens=tokens, cached_tokens=2000, cache_write_tokens=1000, output_tokens=300)
            theirs = genai_prices.Usage(
                input_tokens=tokens, cache_read_tokens=2000, cache_write_tokens=1000, output_tokens=300
            )
            price = genai_prices.calc_price(theirs, model, provider_id=provider, genai_request_timestamp=now)
            assert cost_at(rates_of(provider, model), ours, now) == pytest.approx(float(price.total_price)), (
                model
            )
    assert rates_of("openai", "unheard-of") == []


async def test_the_list_is_read_once_and_never_from_the_workspace(tmp_path, monkeypatch):
    (tmp_path / "genai_prices.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    options = {
        "name": "openai/gpt-4o-2024-08-06",
        "models": {},
        "environ": KEYS | {"TERRET_HOME": str(tmp_path)},
    }
    with ModelServer(lambda body: say("ok", usage=COUNTS), "responses") as server:
        assert (await ask(server, **options)).usage.cost_usd == 2.5
        monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
        assert (await ask(server, **options)).usage.cost_usd == 2.5
        for file in (tmp_path / "cache" / "prices").iterdir():
            file.write_text("[{")
        assert (await ask(server, **options)).usage.cost_usd is None


@pytest.mark.parametrize(
    ("name", "cost"), [("compatible/gpt-4o", None), ("ollama/x", 0), ("ollama/x:cloud", None)]
)
async def test_an_unknown_price_is_none_and_ones_own_server_is_free(name, cost):
    with ModelServer([say("ok")]) as server:
        assert (await ask(server, name=name, models={})).usage.cost_usd == cost


async def test_the_providers_own_figure_comes_first():
    body = {"choices": [{"message": {"content": "ok"}}], "usage": {"prompt_tokens": 9, "cost": 0.25}}
    with ModelServer([raw(body)]) as server:
        assert (await ask(server)).usage.cost_usd == 0.25
