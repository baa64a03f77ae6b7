"""What a sweep does around a C++ suite's tests: loading, listing, sharing, accepting and stopping."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from children import environment, errors, eventually, findings

pytestmark = pytest.mark.slow

HEADER = Path(__file__).with_name("programs") / "store.h"
LEAK = "--gtest_filter=Leak.*"


def only_errors(done):
    return [(each["kind"], each["test"].partition("::")[2]) for each in errors(done)]


def test_the_program_is_loaded_once_for_many_trials(googletest, cli, tmp_path):
    options = ["--depth=full", "--max-trials=7"]
    done = cli("sweep", googletest, "--gtest_filter=Clean.*", options=options, LOADS=str(tmp_path / "loads"))
    loads = len((tmp_path / "loads").read_text().split())
    assert loads - 1 <= len(os.sched_getaffinity(0))
    assert sum(test["trials"] for test in done.report["tests"]) > 20


@pytest.mark.parametrize("variable", ["CUDA_BEFORE_MAIN", "THREAD_BEFORE_MAIN"])
def test_a_program_that_cannot_be_forked_is_started_anew(googletest, cli, tmp_path, variable):
    done = cli("sweep", "env", f"{variable}=1", f"LOADS={tmp_path}/loads", googletest, "--gtest_filter=Unrecovered.*")
    assert ("unrecovered", "Unrecovered.Cache") in only_errors(done)
    assert len((tmp_path / "loads").read_text().split()) > done.test("Cache")["trials"]


def test_a_stripped_program_is_swept_without_a_second_round(build_suite, cli, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "bare", build_suite("googletest", "shared")], check=True)
    done = cli("sweep", "./bare", "--gtest_filter=Leak.*:Clean.Exception")
    assert set(only_errors(done)) == {("leak", "Leak.UnderADestructor")}


def test_with_tests_none_it_is_one_command(googletest, cli):
    done = cli("sweep", googletest, LEAK, options=["--tests=none"])
    assert done.kinds() == {f"{googletest} '{LEAK}'": {"leak"}}
    assert "--tests=none" in done.report["findings"][0]["replay"]


def test_a_quick_sweep_shares_trials_whatever_the_order(googletest, cli):
    selecting = "--gtest_filter=*Allocates*:Leak.*"
    done = cli("sweep", googletest, selecting, "--gtest_shuffle", options=["--depth=quick"], on="sim")
    assert [test["trials"] > 0 for test in done.report["tests"]] == [True, True, False, False]
    assert only_errors(done) == [("leak", "Leak.UnderADestructor")]


def test_a_quick_sweep_rechecks_the_test_that_gave_a_known_finding(googletest, cli, tmp_path):
    selecting, options = "--gtest_filter=*Allocates*", ["--depth=quick"]
    report = cli("sweep", googletest, selecting, options=options, on="sim").report
    first, last = report["tests"][0], report["tests"][-1]
    assert last["shares_with"] == first["id"]
    cause = [{"path": "gone.cpp", "function": "f", "source": "cudaMalloc(&p, 8);"}]
    seen = {f"{report['device']} sweep depth=quick": [last["id"]]}
    known = {"version": 1, "known": [{"kind": "leak", "cause": cause, "exact": True, "seen": seen}]}
    (tmp_path / "known.json").write_text(json.dumps(known))
    done = cli("sweep", googletest, selecting, options=[*options, "--baseline=known.json"], on="sim")
    assert (done.test(last["id"])["trials"], len(done.report["stale"])) == (first["trials"], 1)


@pytest.mark.parametrize(
    ("place", "status"), [("OR_EXIT", 0), ("wait_or_exit", 0), (HEADER, 0), ("OTHER_MACRO", 1), ("other.h", 1)]
)
def test_a_policy_of_exiting_is_accepted_by_its_place(googletest, cli, place, status):
    done = cli("sweep", googletest, "--gtest_filter=MoreCrash.Exits", options=[f"--accept=crash:{place}"])
    assert (done.status, len(done.report["suppressed"])) == (status, 1 - status)


def test_a_hang_costs_only_its_trial(googletest, cli):
    done = cli("sweep", googletest, "--gtest_filter=Odd.Retries:Swallowed.*", options=["--timeout=1"])
    assert {kind for kind, _ in only_errors(done)} == {"hang", "swallowed"}


def test_the_users_own_report_is_that_of_a_plain_run(googletest, cli, tmp_path):
    cli("sweep", googletest, "--gtest_filter=Clean.Status:Leak.*", "--gtest_output=xml:own.xml", on="sim")
    assert '<testsuites tests="2" failures="0"' in (tmp_path / "own.xml").read_text()


def test_a_file_that_a_test_removes_and_writes_again_is_not_taken_for_a_new_one(googletest, cli, tmp_path):
    (tmp_path / "kept").write_text("precious")
    done = cli("sweep", googletest, "--gtest_filter=Odd.RewritesAFile", options=["--jobs=2"])
    assert (done.status, (tmp_path / "kept").read_text()) == (0, "precious")


def test_a_global_environment_that_fails_is_no_broken_state(googletest, cli, device):
    done = cli("sweep", googletest, "--gtest_filter=Names.odder", ENVIRONMENT="1")
    trials = {"sim": 4, "gpu": 6}[device]
    assert (done.status, done.report["findings"], done.test("odder")["trials"]) == (0, [], trials)


def test_a_program_that_ignores_the_filter_is_refused(googletest, cli):
    done = cli("sweep", googletest, MAIN_FILTERS="1")
    assert (done.status, "ignores the filter. Give tests=none." in done.stderr) == (2, True)


@pytest.mark.sim
def test_a_test_that_hangs_without_faults_is_limited_by_the_timeout(googletest, cli):
    done = cli("sweep", googletest, "--gtest_filter=Odd.Waits", options=["--timeout=0.3"])
    assert (done.status, "the isolated run hung" in done.stderr) == (1, True)


def test_without_debug_information_a_doubt_is_explained(googletest, cli, tmp_path):
    subprocess.run(["strip", "--strip-debug", "-o", tmp_path / "lean", googletest], check=True)
    done = cli(
        "sweep", "./lean", "--gtest_filter=MoreClean.UncheckedCallsOfItsOwn:Leak.*:Clean.StatusInALoop", on="sim"
    )
    assert only_errors(done) == [("leak", "Leak.UnderADestructor")]
    assert [any("Build with -g" in note for note in test["notes"]) for test in done.report["tests"]] == [
        False,
        False,
        True,
    ]


def test_googletests_shards_are_honoured(googletest, cli):
    done = cli("sweep", googletest, "--gtest_filter=Clean.*", GTEST_TOTAL_SHARDS="4", GTEST_SHARD_INDEX="1")
    assert [(test["id"].partition("::")[2], test["outcome"]) for test in done.report["tests"]] == [
        ("Clean.Status", "passed")
    ]


@pytest.mark.parametrize(
    ("variables", "argument", "words"),
    [
        ({"MAIN_FAILS": "1"}, LEAK, ["cannot list the tests", "exited with status 3", "no licence"]),
        ({"MAIN_HANGS": "1"}, LEAK, ["cannot list the tests", "still running after 1 s", "raise timeout"]),
        ({}, "--gtest_filter=Nothing", ["lists no test", "Check its filter"]),
    ],
)
def test_a_listing_that_fails_hangs_or_is_empty_is_explained(googletest, cli, variables, argument, words):
    done = cli("sweep", googletest, argument, options=["--timeout=1"], **variables)
    assert (done.status, [each for each in [*words, "tests=none"] if each not in done.stderr]) == (2, [])
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("selecting", "words"),
    [
        ("Odd.Fails:Clean.Exception", "Which is: 1"),
        ("Odd.Spoils:Odd.Unspoiled", "passes alone, but when they run together"),
    ],
)
def test_a_test_that_fails_without_faults_fails_the_gate(googletest, cli, selecting, words):
    done = cli("sweep", googletest, f"--gtest_filter={selecting}")
    assert (done.status, only_errors(done), words in done.stderr) == (1, [], True)
    assert "did not pass. The notes say why." in done.report["failures"][0]


@pytest.mark.parametrize("verb", ["run", "sweep"])
def test_an_interrupt_is_no_crash(googletest, tmp_path, device, verb):
    command = [sys.executable, "-m", "faultcuda", verb, "--report=report.json", "--", googletest]
    selecting = "--gtest_filter=Clean.Exception:Odd.Waits"
    with subprocess.Popen(
        [*command, selecting], cwd=tmp_path, env=environment(device), stdin=subprocess.DEVNULL
    ) as process:
        was_waiting = eventually((tmp_path / "waiting").exists)
        process.send_signal(signal.SIGINT)
    assert was_waiting
    report = json.loads((tmp_path / "report.json").read_text())
    assert (process.returncode, report["interrupted"], report["findings"]) == (130, True, [])
    assert report["failures"] == ["The run was interrupted."]
    assert "cut" not in {site["verdict"] for site in report["coverage"]["sites"]}


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_a_trial_can_be_replayed_under_gdb(googletest, cli):
    selecting = "--gtest_filter=Crash.Destructor"
    [crash] = cli("sweep", googletest, selecting).report["findings"]
    debugger = ["gdb", "-batch", "-ex=run", "-ex=backtrace", "--args", googletest, selecting]
    done = cli("run", *debugger, options=[f"--inject={crash['fault']}"])
    assert "SIGABRT" in done.stdout
    assert "store::EventBadly::~EventBadly" in done.stdout


def test_a_release_that_a_fault_from_before_the_test_skips_is_the_tests_own(googletest, toolkit, cli):
    program = toolkit.build("early_fault", "-g", Path(__file__).with_name("programs") / "early_fault.cpp", "-lgtest")
    done = cli("sweep", program, options=["--inject=malloc=oom,at=try_allocate"], on="sim")
    assert [each["severity"] for each in findings(done, kind="leak")] == ["warning"]
