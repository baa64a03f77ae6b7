"""Small programs that are right or wrong by one line, chosen by their argument."""

import pytest
from children import errors, findings

from faultcuda._catalog import driver_calls
from faultcuda._intercept.native.library import STAND_IN


@pytest.mark.parametrize(("word", "expected"), [("forget", {"stale-error"}), ("clear", set())])
def test_a_fallback_must_clear_the_last_error(toolkit, cli, word, expected):
    done = cli("sweep", toolkit.build("fallback", "-g", "-O2", "fallback.cu"), word, on="sim")
    assert done.only_kinds() == expected
    [launch] = [each for each in done.report["coverage"]["sites"] if "Launch" in each["function"]]
    assert launch["site"].endswith("fallback.cu:16")


@pytest.mark.parametrize(
    ("way", "leaks"), [("leaky-before-reset", ["error"]), ("tidy-before-reset", []), ("handed-over", ["warning"])]
)
def test_what_is_left_as_a_program_ends(toolkit, cli, way, leaks):
    done = cli("sweep", toolkit.build("endings", "-g", "endings.cu"), way, on="sim")
    assert [each["severity"] for each in findings(done, kind="leak")] == leaks


@pytest.mark.parametrize(("way", "expected"), [("capture-returns", {"unrecovered"}), ("capture-exits", set())])
def test_an_open_capture_is_no_bug_of_a_program_that_exits_on_the_spot(toolkit, cli, way, expected):
    done = cli("sweep", toolkit.build("endings", "-g", "endings.cu"), way, on="sim")
    assert done.only_kinds() == expected


def errors_of_evidence(toolkit, cli, *words):
    done = cli("sweep", toolkit.build("evidence", "-g", "evidence.cu"), *words)
    assert done.report["tests"][0]["trials"]
    return errors(done)


@pytest.mark.parametrize(
    ("case", "kind", "function", "evidence"),
    [
        ("own-check", "swallowed", "cudaMemset", "with the status set to success, the program did exactly the same"),
        ("later-error", "swallowed", "cudaEventRecord", "with the status set to success"),
        ("same-object", "unrecovered", "cudaMalloc", "nobody injected that error"),
        ("same-calls", "unrecovered", "cudaMalloc", "nobody injected that error"),
    ],
)
def test_a_twin_tells_a_bug_from_its_fix(toolkit, cli, case, kind, function, evidence):
    [finding] = errors_of_evidence(toolkit, cli, case, "bug")
    assert finding["kind"] == kind
    assert finding["function"] in (function, *driver_calls(function))
    assert finding["evidence"].startswith(evidence)
    assert errors_of_evidence(toolkit, cli, case, "fix") == []


def test_a_wrong_result_that_nothing_tells_of(toolkit, cli):
    assert {each["kind"] for each in errors_of_evidence(toolkit, cli, "logged-fallback", "bug")} == {"swallowed"}


@pytest.mark.parametrize(
    "case",
    [
        "no-value",
        "logged-fallback",
        "printed-warning",
        "null-pointer",
        "last-error-as-status",
        "best-device",
        "no-device",
        "batch",
    ],
)
def test_correct_ways_to_report_a_failure(toolkit, cli, case):
    assert errors_of_evidence(toolkit, cli, case, "fix") == []


@pytest.mark.parametrize(("words", "severity"), [((), "warning"), (("plain",), "error")])
def test_a_destructor_may_ignore_that_it_cannot_restore_a_context(toolkit, cli, words, severity):
    program = toolkit.build("context_guard", "-g", "context_guard.cu", STAND_IN)
    done = cli("sweep", program, *words, options=["--inject=cuCtxPopCurrent=unloading"], on="sim")
    assert [each["severity"] for each in findings(done, kind="swallowed")] == [severity]
