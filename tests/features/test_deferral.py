import pytest

from terret.features.control import request_access
from terret.features.deferral import search
from terret.features.plan import todo


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("I need network permissions", request_access),
        ("request_access", request_access),
        ("需要联网安装依赖", request_access),
        ("Task list", todo),
        ("做个计划", todo),
        ("天气", None),
        ("the", None),
    ],
)
def test_a_deferred_tool_is_found_in_english_and_chinese(query, best):
    assert next(iter(search([todo, request_access], query)), None) is best
