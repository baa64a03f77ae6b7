"""Small programs that are right or wrong by one line, chosen by their argument."""

import pytest


@pytest.mark.parametrize(("word", "expected"), [("forget", {"stale-error"}), ("clear", set())])
def test_a_fallback_must_clear_the_last_error(toolkit, cli, word, expected):
    done = cli("sweep", toolkit.build("fallback", "-g", "-O2", "fallback.cu"), word, on="sim")
    assert list(done.kinds().values()) == [expected]
    [launch] = [each for each in done.report["coverage"]["sites"] if "Launch" in each["function"]]
    assert launch["site"].endswith("fallback.cu:16")


@pytest.mark.parametrize(
    ("way", "leaks"), [("leaky-before-reset", ["error"]), ("tidy-before-reset", []), ("handed-over", ["warning"])]
)
def test_what_is_left_as_a_program_ends(toolkit, cli, way, leaks):
    done = cli("sweep", toolkit.build("endings", "-g", "endings.cu"), way, on="sim")
    assert [each["severity"] for each in done.report["findings"] if each["kind"] == "leak"] == leaks
