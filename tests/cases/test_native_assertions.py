"""Telling a C++ assertion on a status from one on values, by the text that each framework gives."""

import pytest

from faultcuda_plugins.checks.native_assertions import is_on_a_status, may_be_on_a_status


def equality(left, left_value, right, right_value=None):
    sides = (
        f"  {text}" + f"\n    Which is: {value}" * (value is not None)
        for text, value in [(left, left_value), (right, right_value)]
    )
    return "\n".join(["Expected equality of these values:", *sides])


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        (equality("f()", 2, "cudaSuccess", 0), "status"),
        (equality("f()", "4-byte object <02-00 00-00>", "Code::fine", "4-byte object <00-00 00-00>"), "status"),
        ("Expected: (make()) != (nullptr), actual: NULL vs (nullptr)", "status"),
        (equality("f()", 2, "0"), "doubtful"),
        (equality("f()", 3, "kFine", 0), "doubtful"),
        ("Value of: f()\nExpected: is equal to 0\n  Actual: 2", "doubtful"),
        ("Value of: f()\n  Actual: false\nExpected: true", "doubtful"),
        ("Failed\nno luck", "doubtful"),
        ("REQUIRE_EQ(f(), 0)\n2, 0", "doubtful"),
        ("REQUIRE_FALSE(f())\n2", "doubtful"),
        ("CHECK(f() == expected)\n{?} == {?}", "doubtful"),
        (equality("front(values)", 0, "7"), "value"),
        ("CHECK(read(cell) == 5)\n0 == 5", "value"),
        (equality("f()", "{ 0, 0 }", "kExpected", "{ 1, 2 }"), "value"),
        ("Expected: (err) < (1e-5f), actual: 7 vs 1e-05\nrelative error too large", "value"),
    ],
)
def test_what_an_assertion_is_about(message, kind):
    assert ("status" if is_on_a_status(message) else "doubtful" if may_be_on_a_status(message) else "value") == kind
