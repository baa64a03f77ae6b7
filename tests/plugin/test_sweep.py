"""The sweep under pytest: its options, its isolation and its replay commands."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from children import CASES, environment, eventually, replay, run_pytest, write_modules

HEADER = """
import os, pathlib, random, shutil, time
import numpy as np, numpy.random
import pytest
import gpulib as lib
from basics import echo
from gpulib import GpuError, check, rt
from faultcuda import inject, sweep

DATA = np.arange(8, dtype=np.int32)
"""


def write(folder, text):
    return write_modules(folder, HEADER, test_it=text)


@pytest.fixture(scope="module")
def decorated(tmp_path_factory, device):
    tests = """
        @sweep
        def test_bare(): echo(DATA)

        @sweep(raises=GpuError)
        def test_expected_error(): echo(DATA)

        @sweep(raises=(KeyError, OSError))
        def test_other_error(): echo(DATA)

        @sweep(max_trials=2)
        def test_capped(): echo(DATA)

        @sweep(depth="full")
        def test_full():
            for _ in range(4): check(rt.cudaDeviceSynchronize())

        @sweep
        def test_many_calls():
            for _ in range(1000): check(rt.cudaDeviceSynchronize())

        @sweep(only=lib.__file__)
        def test_only():
            check(rt.cudaDeviceSynchronize())
            with lib.scratch(8): pass

        @sweep
        class TestAClass:
            def test_method(self): echo(DATA)

        @sweep
        def test_random():
            for _ in range(random.randint(1, 500) + np.random.randint(500)): check(rt.cudaDeviceSynchronize())

        def test_plain(): lib.frees_at_the_tail(DATA)
        """
    return run_pytest(write(tmp_path_factory.mktemp("decorated"), tests), device)


def test_a_decorator_sweeps_its_test_alone(decorated):
    assert decorated.test("test_bare")["trials"] == decorated.test("test_method")["trials"] == 7
    assert "test_it.py::test_plain" not in decorated.kinds()


def test_raises_names_the_error_to_expect(decorated):
    assert decorated.test("test_expected_error")["findings"] == []
    findings = decorated.test("test_other_error")["findings"]
    assert {(each["kind"], each["message"][:43]) for each in findings} == {
        ("wrong-error", "expected KeyError or OSError, but got GpuEr")
    }


def test_a_stack_is_failed_at_its_first_second_and_last_call(decorated):
    assert (decorated.test("test_many_calls")["calls"], decorated.test("test_many_calls")["trials"]) == (1000, 3)


def test_every_trial_draws_the_same_random_numbers(decorated):
    test = decorated.test("test_random")
    assert test["trials"]
    assert (test["fired"], test["findings"]) == (test["trials"], [])


def test_full_depth_fails_every_call_with_each_documented_error(decorated):
    assert decorated.test("test_full")["trials"] >= 4
    assert decorated.test("test_full")["trials"] % 4 == 0


def test_max_trials_and_only_narrow_a_sweep(decorated):
    assert (decorated.test("test_capped")["trials"], decorated.test("test_only")["trials"]) == (2, 3)
    assert "cudaDeviceSynchronize" in [each["function"] for each in decorated.report["coverage"]["unswept"]]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, device):
    tests = """
        @pytest.mark.skip(reason="no")
        def test_skipped(): lib.frees_at_the_tail(DATA)

        def test_skips_itself(): pytest.skip("no")

        @pytest.mark.xfail
        def test_xfailed(): assert not lib.frees_at_the_tail(DATA).any()

        def test_failing(): assert not lib.frees_at_the_tail(DATA).any()

        @pytest.fixture(scope="module")
        def broken(): raise OSError("no fixture")

        def test_erroring(broken): echo(DATA)

        @inject(malloc="oom")
        def test_marked():
            with pytest.raises(GpuError): echo(DATA)

        def test_with_a_block():
            with inject(malloc="oom"), pytest.raises(GpuError): echo(DATA)

        def test_unrepeatable():
            if not (path := pathlib.Path("ran")).exists() or len(path.read_text()) < 4:
                echo(DATA)
            os.system("printf x >> ran")  # What another program writes is not put back.

        def test_crashes():
            if rt.cudaDeviceSynchronize()[0]: os._exit(1)

        def test_after_the_crashes(capfd):
            print("hello")
            echo(DATA)
            assert capfd.readouterr().out == "hello\\n"

        def test_prints():
            print("from the test")
            echo(DATA)

        def test_late_release():
            stream = lib.QuietStream()
            stream.itself = stream

        @pytest.fixture(scope="module")
        def shared(tmp_path_factory):
            folder = tmp_path_factory.mktemp("shared")
            (folder / "old").mkdir()
            (folder / "old/log").write_text("a")
            (folder / "count").write_text("1")
            return folder

        def test_changes_a_shared_folder(shared):
            assert (shared / "count").read_text() + (shared / "old/log").read_text() == "1a"
            (shared / "count").write_text("2")
            shutil.rmtree(shared / "old")
            (shared / "new/deep").mkdir(parents=True)
            lib.frees_at_the_tail(DATA)

        def test_passes_only_once():
            assert os.system("mkdir made") == 0
            echo(DATA)

        KEPT = []

        def test_grows():
            KEPT.append(lib.QuietStream())
        """
    return run_pytest(write(tmp_path_factory.mktemp("mixed"), tests), device, "--faultcuda-sweep", "-rP")


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("test_skipped", "skipped"),
        ("test_skips_itself", "skipped"),
        ("test_xfailed", "xfailed"),
        ("test_failing", "failed"),
        ("test_erroring", "failed"),
        ("test_marked", "passed"),
        ("test_with_a_block", "passed"),
    ],
)
def test_what_cannot_be_swept_is_reported_as_it_is(mixed, name, outcome):
    test = mixed.test(name)
    assert (test["outcome"], test["trials"], test["findings"]) == (outcome, 0, [])


def test_a_crash_costs_its_trial_alone(mixed):
    assert mixed.kinds()["test_it.py::test_crashes"] == {"crash"}
    after = mixed.test("test_after_the_crashes")
    assert (after["outcome"], after["trials"], after["findings"]) == ("passed", 7, [])


def test_each_trial_finds_a_wider_fixture_s_folder_as_it_was(mixed):
    test = mixed.test("test_changes_a_shared_folder")
    assert (test["outcome"], test["notes"], [each["kind"] for each in test["findings"]]) == ("passed", [], ["leak"])


def test_files_elsewhere_do_not_turn_a_passing_test_into_a_failing_one(mixed):
    test = mixed.test("test_passes_only_once")
    assert (test["outcome"], "passes only once" in test["notes"][-1]) == ("passed", True)


def test_trials_print_nothing(mixed):
    assert mixed.stdout.count("from the test") == 1


@pytest.mark.parametrize(
    ("name", "kind"),
    [("test_unrepeatable", "not-fired"), ("test_late_release", "late-release"), ("test_grows", "leak")],
)
def test_doubtful_things_are_warnings(mixed, name, kind):
    assert {(each["kind"], each["severity"]) for each in mixed.test(name)["findings"]} == {(kind, "warning")}


def test_a_machine_that_has_become_slow_is_no_hang(tmp_path, device):
    tests = """
        def test_it():
            if rt.cudaDeviceSynchronize()[0]:
                os.system("touch busy")
            time.sleep(0.3 * pathlib.Path("busy").exists())
            check(rt.cudaDeviceSynchronize())
        """
    options = ["--faultcuda-sweep", "--faultcuda-timeout=0.1", "--faultcuda-max-trials=1"]
    test = run_pytest(write(tmp_path, tests), device, *options).test("test_it")
    assert (test["fired"], test["findings"]) == (1, [])


def test_a_kernel_that_faults_on_the_error_path_breaks_the_next_run(tmp_path):
    tests = """
        def twice():
            status, pointer = rt.cudaMalloc(64)
            check(lib.launch(pointer or 0, pointer or 0, 1))
            check(rt.cudaFree(pointer or 0))

        def test_it(): twice()
        """
    child = run_pytest(write(tmp_path, tests), "sim", "--faultcuda-sweep", "--faultcuda-inject=malloc=oom")
    assert child.kinds() == {"test_it.py::test_it": {"unrecovered"}}
    assert "kernel twice" in child.test("test_it")["notes"][0]


def test_a_long_sweep_shows_progress(tmp_path, device):
    (tmp_path / "conftest.py").write_text("from faultcuda._sweep import progress\nprogress._SECONDS = 0")
    child = run_pytest(write(tmp_path, "def test_it(): echo(DATA)"), device, "--faultcuda-sweep")
    assert "faultcuda: trial 7 of 7 for test_it.py::test_it" in child.stdout


def test_a_fault_that_changes_nothing_fails_only_a_strict_run(tmp_path, device):
    write(tmp_path, "def test_it(): rt.cudaMemset(0, 0, 0)")
    lenient, strict = (
        run_pytest(tmp_path, device, "--faultcuda-sweep", *more) for more in ([], ["--faultcuda-strict"])
    )
    assert (lenient.status, strict.status) == (0, 1)
    assert lenient.kinds("warning") == {"test_it.py::test_it": {"unnoticed"}}
    assert replay(tmp_path, device, lenient.report["findings"][0]).status == 1


@pytest.mark.parametrize(("case", "trials"), [("leak.half_built", 8), ("crash.exits", 2), ("hang.worker", 2)])
@pytest.mark.slow
def test_a_replay_command_reproduces_its_finding(case, trials, device):
    test = f"test_cases.py::test_case[{case}]"
    limits = [f"--faultcuda-timeout={3 if device == 'gpu' else 0.5}", f"--faultcuda-max-trials={trials}"]
    finding = run_pytest(CASES, device, test, "--faultcuda-sweep", *limits).report["findings"][0]
    again = replay(CASES, device, finding)
    assert again.status == 1
    assert f"{finding['kind']}: {finding['message']}" in again.stdout
    assert "1 test, 1 trial" in again.stdout


def test_a_replay_quotes_the_test_and_reaches_the_debugger(tmp_path, device):
    tests = """
        @pytest.mark.parametrize("name", ["it's $HOME; `x` \\"y\\" *"])
        def test_it(name): lib.cleans_up_too_early(DATA)
        """
    [finding] = run_pytest(write(tmp_path, tests), device, "--faultcuda-sweep").report["findings"]
    again = replay(tmp_path, device, {"replay": f"printf 'p array.nbytes + 1000\\nc\\n' | {finding['replay']} --pdb"})
    assert (again.status, "(Pdb) 1032" in again.stdout) == (1, True)


def test_a_replay_passes_once_the_bug_is_fixed(tmp_path, device):
    source = "def test_it(): work()\ndef work():\n    if rt.cudaDeviceSynchronize()[0]: raise {}"
    [finding] = run_pytest(write(tmp_path, source.format("{}[0]")), device, "--faultcuda-sweep").report["findings"]
    assert replay(write(tmp_path, source.format("MemoryError")), device, finding).status == 0


def test_an_interrupt_ends_the_trial_and_still_writes_the_report(tmp_path, device):
    tests = """
        def test_first(): lib.frees_at_the_tail(DATA)

        def test_waits():
            if rt.cudaDeviceSynchronize()[0]:
                os.system(f"printf {os.getpid()} > pid.new; mv pid.new pid")
                time.sleep(100)
        """
    (tmp_path / "tmp").mkdir()
    options = ["--faultcuda-sweep", "--faultcuda-timeout=100", "--faultcuda-report=r.json"]
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", "-p", "faultcuda", *options],
        cwd=write(tmp_path, tests),
        env=environment(device, TMPDIR=str(tmp_path / "tmp")),
    ) as process:
        eventually((tmp_path / "pid").exists)
        process.send_signal(signal.SIGINT)
    assert process.returncode == pytest.ExitCode.INTERRUPTED
    assert not Path("/proc", (tmp_path / "pid").read_text()).exists()
    assert [name for name in os.listdir(tmp_path / "tmp") if name.startswith("faultcuda")] == []
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["interrupted"], {each["kind"] for each in report["findings"]}) == (True, {"leak"})
