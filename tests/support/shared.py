"""Outside test data, which lives beside the checkout and is never copied into it."""

from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"

needs_shared_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")
