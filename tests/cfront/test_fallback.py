"""An optimized program with a template kernel, which recovers from a failed allocation."""

import pytest


@pytest.mark.parametrize(("word", "expected"), [("forget", {"stale-error"}), ("clear", set())])
def test_a_fallback_must_clear_the_last_error(toolkit, cli, word, expected):
    done = cli("sweep", toolkit.build("fallback", "-g", "-O2", "fallback.cu"), word, on="sim")
    assert list(done.kinds().values()) == [expected]
    [launch] = [each for each in done.report["coverage"]["sites"] if "Launch" in each["function"]]
    assert launch["site"].endswith("fallback.cu:16")
