import json
import os
from dataclasses import replace

import pytest

from faultcuda._errors import UsageError


@pytest.mark.parametrize(
    ("fields", "strict", "fails"),
    [
        ({}, False, True),
        ({"severity": "warning"}, False, False),
        ({"severity": "warning"}, True, True),
        ({"suppressed": "accepted: known"}, True, False),
    ],
)
def test_which_findings_fail(project, fields, strict, fails):
    result = project.result(project.finding(**fields))
    assert project.gate(strict=strict).screen(result) == (result.findings if fails else [])
    assert project.close(result, strict=strict).failures == (["1 finding."] if fails else [])


def test_one_cause_in_two_tests_is_one_finding(project):
    results = [project.result(project.finding(), test=name) for name in "ab"]
    assert project.close(*results).failures == ["1 finding in 2 tests."]


@pytest.mark.parametrize(
    ("verdicts", "covered"),
    [
        (["survived"], 1),
        (["survived", "not-fired"], 1),
        (["not-fired"], 0),
        (["survived", "failed"], 0),
        (["survived", "cut"], 0),
        (["survived", "unmodelled"], 0),
    ],
)
def test_a_site_is_covered_only_if_every_test_survived_it(project, verdicts, covered):
    report = project.close(*(project.result(test=each, attempts=[project.attempt(2, each)]) for each in verdicts))
    assert (report.covered, len(report.sites)) == (covered, 1)


def test_a_site_is_a_function_and_a_line(project):
    attempts = [project.attempt(2, "survived"), project.attempt(2, "survived", function="cudaFree")]
    unswept = [project.call(2), project.call(4, "cudaGetDevice"), project.call(4, "cudaGetDevice")]
    report = project.close(project.result(attempts=attempts, unswept=unswept))
    assert (len(report.sites), report.coverage) == (2, 100)
    assert [call.function for call in report.unswept] == ["cudaGetDevice"]


@pytest.mark.parametrize(("limit", "fails"), [(0, False), (66.6, False), (66.7, True), (100, True)])
def test_fail_under(project, limit, fails):
    attempts = [project.attempt(2, "survived"), project.attempt(3, "survived"), project.attempt(4, "cut")]
    failures = project.close(project.result(attempts=attempts), fail_under=limit).failures
    assert failures == [f"Fault-site coverage of 66.6% (2 of 3) is below fail-under={limit}."] * fails


def test_full_coverage_reaches_100(project):
    assert project.close(project.result(), fail_under=100).failures == []


@pytest.mark.parametrize(
    ("fields", "options", "reason"),
    [
        ({"calls": 0}, {}, "saw no CUDA call"),
        ({"calls": 0}, {"sweep": True, "inject": ("malloc=oom",)}, "saw no CUDA call"),
        ({}, {}, "no trial reached a verdict"),
        ({}, {"only": ("nowhere",)}, "Check only=PATH"),
        ({"outcome": "xfailed"}, {}, "nothing passed without faults"),
        ({"outcome": "skipped"}, {"sweep": True}, "nothing passed without faults"),
        ({"swept": False}, {"inject": ("launch=oom",)}, "No call matched inject=launch=oom"),
        ({"swept": False}, {"fail_under": 50}, "needs a sweep"),
        ({"outcome": "skipped"}, {}, None),
        ({"swept": False}, {}, None),
        ({"swept": False, "fired": 1}, {"inject": ("malloc=oom",)}, None),
    ],
)
def test_a_run_that_proves_nothing_fails(project, fields, options, reason):
    failures = project.close(project.result(trials=0, attempts=[], **fields), **options).failures
    assert [reason in failure for failure in failures] == [True] * bool(reason)


def test_a_sweep_that_was_all_unmodelled_fails(project):
    [failure] = project.close(project.result(attempts=[project.attempt(2, "unmodelled")])).failures
    assert "Nothing could be swept" in failure


def test_a_sweep_of_no_test_fails(project):
    assert project.close(sweep=True).failures


def test_one_test_without_cuda_does_not_fail_a_sweep(project):
    plain = project.result(test="plain", calls=0, trials=0, attempts=[])
    assert project.close(plain, project.result(), sweep=True).failures == []


def test_an_interrupted_run_fails_and_still_reports(project):
    report = json.loads(project.render("r.json", project.result(), interrupted=True))
    assert (report["interrupted"], report["passed"], len(report["tests"])) == (True, False, 1)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing/r.json", "there is no folder"),
        ("lib.py/r.json", "there is no folder"),
        (".", "it is a folder"),
        ("test_a.py", "it is a Python file"),
        ("/proc/r.json", "No such file|Permission denied"),
        ("r" * 300, "File name too long"),
    ],
)
def test_an_unwritable_report_is_refused_at_the_start(project, path, cause):
    with pytest.raises(UsageError, match=f"Cannot write the report .*({cause})"):
        project.gate(report=(path,))


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write to anything")
def test_a_read_only_report_is_refused(project):
    (project.root / "r.json").touch(0o444)
    with pytest.raises(UsageError, match="read-only"):
        project.gate(report=("r.json",))


def test_starting_changes_no_file(project):
    project.write("old.json", "old")
    before = sorted(project.root.iterdir())
    project.gate(report=("old.json", "new.html"), baseline="known.json", write_baseline=True)
    assert sorted(project.root.iterdir()) == before
    assert (project.root / "old.json").read_text() == "old"


def test_paths_are_fixed_at_the_start(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root))
    gate = project.gate(report=("r.json", "~/home.json"))
    monkeypatch.chdir(project.root.parent)
    gate.close([], False)
    assert (project.root / "r.json").exists()
    assert (project.root / "home.json").exists()


def test_a_folder_that_vanishes_costs_only_its_own_report(project):
    (project.root / "out").mkdir()
    gate = project.gate(report=("out/r.json", "r.json"))
    (project.root / "out").rmdir()
    [failure] = gate.close([project.result()], False).failures
    assert "Cannot write the report" in failure
    assert json.loads((project.root / "r.json").read_text())["passed"] is False


def test_findings_without_a_cause_are_grouped_by_call_or_test(project):
    bare = replace(project.finding("hang"), cause=())
    called = project.close(*(project.result(bare, test=name) for name in "ab"))
    uncalled = project.close(*(project.result(replace(bare, call=None), test=name) for name in "ab"))
    assert (called.failures, uncalled.failures) == (["1 finding in 2 tests."], ["2 findings in 2 tests."])


def test_trials_that_a_test_relies_on_must_have_been_made(project):
    sharing = project.result(test="test_a.py::test_y", trials=0, shares_with="test_a.py::test_x")
    assert project.close(project.result(), sharing).failures == []
    for others in [project.result(trials=0)], []:
        [reason] = project.close(*others, sharing).failures
        assert reason.startswith("test_a.py::test_x was not swept, and 1 test relied on its trials.")
