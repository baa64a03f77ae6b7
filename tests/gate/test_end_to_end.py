"""The gate, the reports and line coverage, through real pytest and the real command line."""

import json
import shutil
import sys
from xml.etree import ElementTree

import coverage
import pytest

pytestmark = pytest.mark.slow

LIBRARY = """\
from cuda.bindings import runtime


def check(result):
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[-1]


def leaky():
    first = check(runtime.cudaMalloc(64))
    second = check(runtime.cudaMalloc(128))  # <b>"é" & ]]></b>
    runtime.cudaFree(second)
    runtime.cudaFree(first)


def careful():
    try:
        pointer = check(runtime.cudaMalloc(64))
    except RuntimeError:
        raise MemoryError from None
    runtime.cudaFree(pointer)
"""
TESTS = """\
import pytest
import lib

@pytest.mark.parametrize("name", ["<i>'a' & \\"é\\"</i>", "plain"])
def test_leaky(name):
    lib.leaky()

def test_careful():
    lib.careful()

def test_no_cuda():
    pass
"""
AWKWARD_TEST = "test_lib.py::test_leaky[<i>'a' & \"é\"</i>]"
BASELINE = "--faultcuda-baseline=known.json"


@pytest.fixture
def sweep(pytester):
    pytester.makeini("[pytest]\ndisable_test_id_escaping_and_forfeit_all_rights_to_community_support = true")
    pytester.makepyfile(lib=LIBRARY, test_lib=TESTS)

    def run(*arguments, launcher=()):
        options = ["-p", "faultcuda", "--faultcuda-sweep", "--faultcuda-device=sim", "--faultcuda-report=r.json"]
        return pytester.run(sys.executable, *launcher, "-m", "pytest", *options, *arguments, timeout=120)

    return run


def report():
    with open("r.json", encoding="utf-8") as file:
        return json.load(file)


def test_a_project_adopts_the_gate(sweep, pytester, monkeypatch):
    assert sweep(BASELINE, "--faultcuda-write-baseline").ret == 0
    text = (pytester.path / "known.json").read_text()
    assert [entry["kind"] for entry in json.loads(text)["known"]] == ["leak"]

    assert sweep(BASELINE, "--faultcuda-write-baseline", "-k", "careful").ret == 0
    assert (pytester.path / "known.json").read_text() == text

    checkout = shutil.copytree(pytester.path, pytester.path.with_name(f"{pytester.path.name}-moved"))
    monkeypatch.chdir(checkout)
    (checkout / "lib.py").write_text("# Two new\n# lines.\n" + LIBRARY)
    assert sweep(BASELINE).ret == 0
    assert ({each["site"] for each in report()["suppressed"]}, report()["stale"]) == ({"lib.py:14"}, [])

    swapped = LIBRARY.replace("def careful", "def old").replace("def leaky", "def careful") + "leaky = old\n"
    (checkout / "lib.py").write_text(swapped)
    result = sweep(BASELINE)
    result.assert_outcomes(failed=1, passed=3)
    result.stdout.fnmatch_lines(
        ["*no longer found*", "  leak in lib.py:leaky: first = *", "Gate failed: 1 new finding."]
    )


def test_every_format_keeps_text_and_xdist_agrees(sweep, pytester):
    pytest.importorskip("xdist")
    formats = [f"--faultcuda-report=r.{suffix}" for suffix in ("html", "sarif")]
    result = sweep(*formats, "-p", "xdist", "--junitxml=junit.xml")
    result.assert_outcomes(failed=2, passed=2)
    result.stdout.fnmatch_lines(["*= faultcuda =*", '*lib.py:12 in leaky: *# <b>"é" & ]]></b>', "*seen *in 2 tests"])
    serial, sarif = report(), (pytester.path / "r.sarif").read_text()
    assert (serial["findings"][0]["test"], serial["findings"][0]["site"]) == (AWKWARD_TEST, "lib.py:12")
    assert (serial["coverage"]["covered"], serial["coverage"]["total"]) == (5, 6)
    failure = ElementTree.parse(pytester.path / "junit.xml").find(".//failure")
    assert '# <b>"é" & ]]></b>' in failure.text
    page = (pytester.path / "r.html").read_text()
    assert ("&lt;i&gt;&#x27;a&#x27; &amp; &quot;é" in page, "<i>'a'" in page) == (True, False)

    sweep(*formats, "-p", "xdist", "-n", "2").assert_outcomes(failed=2, passed=2)
    assert (report(), (pytester.path / "r.sarif").read_text()) == (serial, sarif)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["-k", "no_cuda"], "The sweep saw no CUDA call*"),
        (["-k", "careful", "--faultcuda-max-trials=1", "--faultcuda-fail-under=60"], "* 0% (0 of 2) is below*"),
    ],
    ids=["no-cuda", "fail-under"],
)
def test_the_gate_fails_although_the_tests_pass(sweep, arguments, reason):
    result = sweep(*arguments)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines([f"Gate failed: {reason}"])
    assert result.ret == 1


def test_a_damaged_baseline_stops_the_run_before_it_starts(sweep, pytester):
    (pytester.path / "known.json").write_text("{")
    result = sweep(BASELINE, "--faultcuda-write-baseline")
    assert (result.ret, "test_lib" in result.stdout.str(), "Traceback" in result.stderr.str()) == (4, False, False)
    result.stderr.fnmatch_lines(["*known.json is damaged*"])
    assert (pytester.path / "known.json").read_text() == "{"


@pytest.mark.parametrize(
    ("launcher", "arguments"),
    [
        (["-m", "coverage", "run", "--include=lib.py"], []),
        ([], ["-p", "pytest_cov", "--cov=lib", "--cov-branch", "--cov-context=test", "-p", "xdist", "-n", "2"]),
    ],
    ids=["coverage-run", "pytest-cov"],
)
def test_trials_join_line_coverage(sweep, pytester, launcher, arguments):
    if arguments:
        pytest.importorskip("pytest_cov")
        pytest.importorskip("xdist")
    result = sweep("-k", "careful", "-W", "error", *arguments, launcher=launcher)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["Except blocks that ran only under faults:", "  lib.py:20: except RuntimeError:"])
    data = coverage.CoverageData(pytester.path / ".coverage")
    data.read()
    assert data.contexts_by_lineno(str(pytester.path / "lib.py"))[21] == ["faultcuda: cudaMalloc=oom at lib.py:19"]
    assert [path.name for path in pytester.path.glob(".coverage*")] == [".coverage"]
