"""`faultcuda sweep -- ctest`, on a build folder as CMake would write it."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from children import replay

pytestmark = pytest.mark.slow

CTEST = shutil.which("ctest", path=Path(sys.executable).parent) or "ctest"
TESTS = """
add_test(prepare sh -c "echo set-up >> ../events; touch fixture")
add_test(tidy sh -c "echo clean-up >> ../events; rm fixture")
add_test([=[needs (much)]=] {program} --gtest_filter=Odd.NeedsItsSurroundings)
set_tests_properties(prepare PROPERTIES FIXTURES_SETUP files WORKING_DIRECTORY {work})
set_tests_properties(tidy PROPERTIES FIXTURES_CLEANUP files WORKING_DIRECTORY {work})
set_tests_properties([=[needs (much)]=] PROPERTIES FIXTURES_REQUIRED files WORKING_DIRECTORY {work} LABELS gpu
                     ENVIRONMENT "COLOUR=red" ENVIRONMENT_MODIFICATION "COLOUR=string_prepend:dark ")

add_test(several {program} --gtest_filter=Crash.*:Clean.Exception)
add_test(script sh -c "{program} --gtest_filter=Clean.Exception; exit 7")
add_test(skips sh -c "exit 77")
add_test(disabled false)
add_test(expected false)
set_tests_properties(several script skips disabled expected PROPERTIES LABELS gpu)
set_tests_properties(script PROPERTIES PASS_REGULAR_EXPRESSION [=[\\[  PASSED  \\]]=])
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(disabled PROPERTIES DISABLED ON)
set_tests_properties(expected PROPERTIES WILL_FAIL ON)

add_test(coloured {program} --gtest_filter=Odd.NeedsItsSurroundings)
add_test(one-clean {program} --gtest_filter=Clean.Exception)
add_test(one-leak {program} --gtest_filter=Leak.UnderADestructor)

add_test(bad-missing no-such-program)
add_test(bad-empty {program} --gtest_filter=Nothing)
add_test(bad-set-up false)
add_test(bad-needs {program} --gtest_filter=Clean.Status)
set_tests_properties(bad-set-up PROPERTIES FIXTURES_SETUP broken)
set_tests_properties(bad-needs PROPERTIES FIXTURES_REQUIRED broken)
"""


@pytest.fixture
def device():
    return "sim"


@pytest.fixture
def ctest(googletest, tmp_path):
    for name in "build", "work":
        (tmp_path / name).mkdir()
    (tmp_path / "build" / "CTestTestfile.cmake").write_text(TESTS.format(program=googletest, work=tmp_path / "work"))
    return CTEST, "--test-dir", "build"


def outcomes(done):
    return {test["id"].rpartition("::")[2]: test["outcome"] for test in done.report["tests"]}


def test_the_selected_tests_are_swept_with_their_folders_variables_and_fixtures(ctest, cli, tmp_path, device):
    done = cli("sweep", *ctest, "-L", "gpu", "-j2", "--output-on-failure")
    assert done.flawed() == {"Odd.NeedsItsSurroundings": {"leak"}, "Crash.Destructor": {"crash"}}, done.stderr
    others = {"skips": "skipped", "disabled": "skipped", "expected": "xfailed"}
    passing = ["prepare", "tidy", "script", "Odd.NeedsItsSurroundings", "Crash.Destructor", "Clean.Exception"]
    assert outcomes(done) == dict.fromkeys(passing, "passed") | others
    assert (done.test("script")["trials"] > 0, done.report["failures"]) == (True, ["2 findings in 2 tests."])
    assert (tmp_path / "events").read_text().split() == ["set-up", "clean-up"]
    for name in "NeedsItsSurroundings", "Crash.Destructor":
        [finding] = done.test(name)["findings"]
        again = replay(tmp_path, device, finding)
        assert (finding["message"] in again.stderr, " 1 trial on" in again.stderr) == (True, True), again.stderr


def test_a_presets_variables_reach_the_tests(ctest, cli, tmp_path):
    configure = {"name": "all", "binaryDir": "build", "environment": {"SHADE": "dark"}}
    base = {"name": "base", "hidden": True, "configurePreset": "all", "environment": {"COLOUR": "$env{SHADE} red"}}
    presets = {
        "version": 3,
        "configurePresets": [configure],
        "testPresets": [base, {"name": "gpu", "inherits": "base"}],
    }
    (tmp_path / "CMakePresets.json").write_text(json.dumps(presets))
    (tmp_path / "build" / "fixture").touch()
    assert cli("sweep", CTEST, "--preset", "gpu", "-R", "coloured").only_kinds() == {"leak"}


def test_a_single_run_names_the_test_of_a_finding(ctest, cli):
    done = cli("run", *ctest, "-R", "^one", options=["--inject=copy=invalid_value,at=set_badly"])
    assert list(done.flawed()) == ["Leak.UnderADestructor"]


def test_tests_that_cannot_run_fail_the_gate(ctest, cli):
    done = cli("sweep", *ctest, "-R", "^bad|one-clean")
    assert (done.status, outcomes(done)["Clean.Exception"]) == (1, "passed")
    assert "and 3 more did not pass" in done.report["failures"][0]
    for words in "Build it first", "lists no test", "exits with status 1", "its fixture broken could not be set up":
        assert words in done.stderr


@pytest.mark.parametrize("arguments", [("-L", "nothing"), ("--test-dir", "work"), ("--test-dir", "nowhere")])
def test_a_folder_with_no_tests_is_refused(ctest, cli, arguments):
    done = cli("sweep", *ctest, *arguments)
    assert (done.status, "Check --test-dir" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_test_that_the_budget_leaves_out_still_has_its_real_run(cli, tmp_path):
    (tmp_path / "CTestTestfile.cmake").write_text("add_test(good true)\nadd_test(bad false)")
    done = cli("sweep", CTEST, options=["--budget=0.001"])
    assert outcomes(done) == {"good": "passed", "bad": "failed"}, done.stderr
    assert "bad did not pass" in done.report["failures"][-1]
