import json
import math
from pathlib import Path

import pytest
from models.embedded import tiny

from terret.models.embedded.caller import Caller
from terret.models.embedded.config import read_config

pytestmark = pytest.mark.usefixtures("extra")
REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())


def load(folder):
    from terret.models.embedded.network import Network
    from terret.models.embedded.shelf import converted
    from terret.models.embedded.weights import Weights

    config, weights = read_config(folder), Weights(folder)
    return Network(config, weights, converted(config, weights, Caller(lambda _: None)), 64)


@pytest.mark.parametrize("family", tiny.FAMILIES)
async def test_scores_match_those_of_transformers(tmp_path, family):
    network = load(tiny.build(tmp_path / "model", family))
    network.feed(tiny.SAMPLE[:30])
    network.feed(tiny.SAMPLE[30:-1])
    scores = network.feed(tiny.SAMPLE[-1:])
    # Rounding to 8 bits moves the scores by up to 0.06 on average; another family's differ by 0.19 or more.
    errors = {name: math.dist(scores[:16], expected) / 4 for name, expected in REFERENCE.items()}
    assert [name for name, error in errors.items() if error < 0.1] == [family]


@pytest.mark.parametrize("shared", [0, 1, 20, 47])
async def test_a_rewound_cache_gives_the_scores_of_a_fresh_one(tmp_path, shared):
    folder = tiny.build(tmp_path / "model")
    used = load(folder)
    used.feed([*tiny.SAMPLE[:shared], *[255] * 10])
    assert used.rewind(tiny.SAMPLE) == shared
    fresh = load(folder).feed(tiny.SAMPLE)
    assert list(used.feed(tiny.SAMPLE[shared:])) == pytest.approx(list(fresh), abs=0.05)


async def test_weights_in_several_files_work_like_one(tmp_path):
    whole, parts = (load(tiny.build(tmp_path / str(shards), shards=shards)) for shards in (1, 3))
    assert list(parts.feed(tiny.SAMPLE)) == list(whole.feed(tiny.SAMPLE))
