import pytest

from support.file_tools import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
