"""Each framework's tests are swept one by one, with the verdicts that pytest's get."""

import re
import shlex
import subprocess
from contextlib import chdir

import pytest
from children import replay

from faultcuda._options import Options
from faultcuda._runners.command import list_tests
from faultcuda._runners.setup import prepare

pytestmark = pytest.mark.slow

SELECTING = {
    "googletest": lambda start: [f"--gtest_filter={start}*"],
    "catch2-2": lambda start: ["-d", "yes", f"{start}*", "-r", "compact"],
    "catch2-3": lambda start: ["-d", "yes", f"{start}*", "-r", "compact"],
    "doctest": lambda start: [f"-tc={start}*", "--no-colors"],
}
WITHOUT_THE_ODD = {"googletest": "--gtest_filter=-*More*:Odd*:Names*", "doctest": "-tce=*odd*"}
each_framework = pytest.mark.parametrize("framework", SELECTING)


def labelled_kinds(test):
    label = re.search(r"(Clean|Leak|Swallowed|Crash|Unrecovered)", test.partition("::")[2])[1]
    return {label.lower()} - {"clean"}


def own_names(done):
    return [test["id"].partition("::")[2] for test in done.report["tests"]]


@each_framework
def test_each_bug_is_found_in_its_own_test_and_nothing_in_the_others(framework, build_suite, cli, tmp_path, device):
    device = device if framework == "googletest" else "sim"
    done = cli("sweep", build_suite(framework), WITHOUT_THE_ODD.get(framework, "~*odd*"), on=device)
    assert done.kinds() == {test: labelled_kinds(test) for test in done.kinds()}, done.stderr
    assert (done.status, len(done.kinds())) == (1, 8 if framework == "googletest" else 10)
    assert all(test["outcome"] == "passed" and test["trials"] for test in done.report["tests"])
    assert "leak" in done.kinds("warning")[done.test("Clean.Status")["id"]]
    [finding] = done.test("Unrecovered.Cache")["findings"]
    again = replay(tmp_path, device, finding)
    assert (again.status, finding["message"].partition("\n")[0] in again.stderr) == (1, True)
    assert "1 test, 1 trial" in again.stderr


@each_framework
def test_a_filter_is_honoured(framework, build_suite, cli):
    done = cli("sweep", build_suite(framework), *SELECTING[framework]("Clean.Exc"))
    assert (done.status, own_names(done), done.report["coverage"]["percent"]) == (0, ["Clean.Exception"], 100)


@each_framework
def test_a_name_with_special_characters_selects_just_that_test(framework, build_suite, tmp_path, device):
    program, prefix = build_suite(framework), "Names." * (framework == "googletest")
    with chdir(tmp_path):
        tests = list_tests([program, *SELECTING[framework](prefix or "*odd")], prepare(Options(device), tmp_path))
    assert len(tests) == (7 if prefix else 17)
    for test in tests:
        printed = subprocess.run(shlex.join(test.command), shell=True, capture_output=True, text=True).stdout
        assert [prefix + name for name in re.findall(r"ran (.*)\|", printed)] == [test.name], test.command


@each_framework
def test_a_single_run_names_the_test_of_each_finding(framework, build_suite, cli):
    selecting = WITHOUT_THE_ODD.get(framework, "~*odd*")
    done = cli("run", build_suite(framework), selecting, options=["--inject=copy=invalid_value,at=set_badly"])
    assert done.flawed() == {"Leak.UnderADestructor": {"leak"}}
    assert [test["id"] for test in done.report["tests"] if test["fired"]] == [done.test("UnderADestructor")["id"]]
    done = cli("run", build_suite(framework), selecting, options=["--inject=cudaEventDestroy=unloading"])
    assert [each["kind"] for each in done.test("::Crash.Destructor")["findings"]] == ["crash"]


def test_in_a_single_run_what_an_assertion_skips_is_a_warning_of_that_test(googletest, cli):
    done = cli("run", googletest, "--gtest_filter=Clean.*", options=["--inject=cudaMemset=invalid_value"])
    assert [(each["test"], each["severity"]) for each in done.report["findings"]] == [
        (done.test("Status")["id"], "warning")
    ]
    assert [test["outcome"] for test in done.report["tests"]] == ["passed", "passed", "failed", "passed"]


def test_fixtures_parameters_skips_and_death_tests(googletest, cli, tmp_path):
    done = cli("sweep", googletest, "--gtest_filter=*More*", options=["--report=junit.xml"], on="sim")
    assert done.kinds() == {test: labelled_kinds(test) for test in done.kinds()}, done.stderr
    assert {"Two/MoreCleanValues.Allocates/1", "MoreCleanTyped/0.Allocates"} < set(own_names(done))
    assert [test["id"] for test in done.report["tests"] if test["outcome"] != "passed"] == [done.test("Skips")["id"]]
    warnings = {test.rpartition(".")[2]: kinds for test, kinds in done.kinds("warning").items()}
    assert (warnings["LeaksWithoutAFault"], warnings["Flag"], warnings["Aborts"]) == ({"leak"}, {"swallowed"}, set())
    assert len(done.test("ForEachType")["findings"]) == 1
    assert not (tmp_path / "scratch").exists()
    junit = (tmp_path / "junit.xml").read_text()
    assert (junit.count("<testcase"), junit.count("<failure"), junit.count("<skipped")) == (len(done.kinds()), 6, 1)
