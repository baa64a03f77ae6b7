"""find_package(faultcuda), and the tests that it gives CTest."""

import json
import re
import shutil
from pathlib import Path

import pytest
from children import errors, run_shell

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[3] / "examples" / "cmake"
PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(sample NONE)
enable_testing()
find_package(faultcuda REQUIRED)
add_executable(tests IMPORTED)
set_target_properties(tests PROPERTIES IMPORTED_LOCATION ${CMAKE_SOURCE_DIR}/tests)
"""


@pytest.fixture
def shell(tmp_path, toolkit, device):
    return lambda command: run_shell(tmp_path, device, f"{command} 2>&1", **toolkit.variables)


@pytest.fixture
def configure(shell, tmp_path):
    def configure(arguments):
        (tmp_path / "CMakeLists.txt").write_text(f"{PROJECT}faultcuda_discover_sweeps({arguments})\n")
        return shell('cmake -B build -Dfaultcuda_DIR="$(faultcuda --cmake-dir)"')

    return configure


def verdicts(done):
    return dict(re.findall(r"Test +#\d+: (.+?) \.+[ *]+(Passed|Failed|Skipped)", done.stdout))


def test_the_example_passes_until_it_leaks(shell, googletest):
    build = f'cmake -S {EXAMPLE} -B build -Dfaultcuda_DIR="$(faultcuda --cmake-dir)" -DLEAKY=%s && cmake --build build'
    done = shell(f"{build % 'OFF'} && ctest --test-dir build -j2 --output-on-failure -E ^Histogram.[CI]")
    assert verdicts(done) == {
        "sweep.test_histogram.Histogram.CountsEachByte": "Passed",
        "sweep.test_histogram.Histogram.IsEmptyForNoText": "Skipped",
        "sweep.test_histogram.Histogram.ReportsARejectedLaunchAndRecovers": "Passed",
        "Histogram.ReportsARejectedLaunchAndRecovers": "Passed",
    }, done.stdout

    done = shell(f"{build % 'ON'} && ctest --test-dir build --output-on-failure -R sweep.*Counts")
    assert (list(verdicts(done).values()), "leak: 11 bytes" in done.stdout) == (["Failed"], True), done.stdout

    # A sweep of CTest looks behind the launcher, and leaves the sweeps out.
    shell("faultcuda sweep --report=all.json -- ctest --test-dir build -R Rejected")
    report = json.loads(shell("cat all.json").stdout)
    assert [test["outcome"] for test in report["tests"]] == ["skipped", "failed"]
    assert [each["kind"] for each in errors(report)] == ["leak"]


def test_each_test_gets_the_options_the_folder_and_the_properties(configure, shell, googletest, tmp_path):
    shutil.copy(googletest, tmp_path / "tests")
    (work := tmp_path / "a folder").mkdir()
    (work / "fixture").touch()
    configure(
        'tests TEST_PREFIX s/ WORKING_DIRECTORY "../a folder" OPTIONS --report={test}.json --accept=leak --depth=quick '
        'EXTRA_ARGS "--gtest_filter=Odd.Needs*:Odd.Fails:*Skips:Names.odd;*:Names.*too" '
        'PROPERTIES ENVIRONMENT "A=1;COLOUR=dark red" LABELS nightly'
    )
    done = shell("ctest --test-dir build -j2 -L faultcuda -L nightly --output-on-failure")
    assert verdicts(done) == {
        "s/Odd.NeedsItsSurroundings": "Passed",
        "s/Odd.Fails": "Failed",
        "s/MoreClean.Skips": "Skipped",
        "s/Names.odd; one": "Skipped",
        's/Names.odd "one", too': "Skipped",
    }, done.stdout
    assert [len(json.loads(path.read_text())["tests"]) for path in work.glob("s_*.json")] == [1] * 5


@pytest.mark.parametrize(("arguments", "cause"), [("", "cannot run"), ("OPTIONS --dept=quick", "Did you mean --depth")])
def test_a_program_that_cannot_be_listed_gives_a_test_that_fails(arguments, cause, configure, shell):
    configure(f"tests {arguments}")
    done = shell("ctest --test-dir build -L faultcuda --output-on-failure")
    assert (verdicts(done), cause in done.stdout) == ({"sweep.tests.NOT_LISTED": "Failed"}, True), done.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("other", "no executable target"), ("tests OPTION -x", "does not know"), ("tests PROPERTIES TIMEOUT", "in pairs")],
)
def test_a_wrong_call_is_refused(arguments, cause, configure):
    done = configure(arguments)
    assert (done.status, cause in " ".join(done.stdout.split())) == (1, True), done.stdout
