import pytest

from terret.kernel.assumptions import stated_assumptions


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Done.\nAssumption: dates are UTC.", ["dates are UTC."]),
        ("- **Assumption:** dates are UTC", ["dates are UTC"]),
        ("## Assumptions\n\n1. One\n2. Two\nThat is all.\n- Not one", ["One", "Two"]),
        ("假设：金额单位是元", ["金额单位是元"]),
        ("Assumptions: none.", []),
        ("Assumptions about time were wrong.", []),
    ],
)
def test_assumptions_are_read_as_models_write_them(text, found):
    assert list(stated_assumptions(text)) == found
