from importlib.util import find_spec

import pytest

from terret.models.embedded.model import EXTRA


@pytest.fixture
def extra(tmp_path, monkeypatch):
    """Skips without the extra `local`, and keeps models out of the user's own cache."""
    if not all(map(find_spec, EXTRA)):
        pytest.skip("the extra `local` is not installed")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
