"""`depth=quick` under pytest: which tests have the trials, and that no site is lost by it."""

import json
from textwrap import dedent

import pytest
from children import WITH_A_THREAD, replay, run_pytest

QUICK = "--faultcuda-sweep", "--faultcuda-depth=quick"
LIBRARY = """
from gpulib import check, rt

def wait():
    check(rt.cudaDeviceSynchronize())

def wait_elsewhere():
    check(rt.cudaDeviceSynchronize())

def leaks_on_error():
    pointer = check(rt.cudaMalloc(8))
    check(rt.cudaMemset(pointer, 0, 8))
    rt.cudaFree(pointer)

started = []

def starts_lazily():
    if started:
        check(rt.cudaStreamSynchronize(0))
    else:
        check(rt.cudaDeviceSynchronize())
        started.append(True)
"""
HEADER = """
import os, pathlib, signal, time
import pytest
import lib
from gpulib import GpuError, check, rt
from faultcuda import inject, sweep
"""
REVERSE = "def pytest_collection_modifyitems(items): items.reverse()"


def write(folder, **files):
    for name, text in {"lib": LIBRARY, "reverse": REVERSE, **files}.items():
        (folder / f"{name}.py").write_text(HEADER * name.startswith("test") + dedent(text))
    return folder


def trials(child):
    """The number of trials of each test that has any."""
    assert child.report, child.stdout + child.stderr
    return {test["id"].partition("::")[2]: test["trials"] for test in child.report["tests"] if test["trials"]}


def shares(child):
    tests = (test for test in child.report["tests"] if "shares_with" in test)
    return {test["id"].partition("::")[2]: test["shares_with"].partition("::")[2] for test in tests}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    first = """
        @pytest.fixture(scope="module", params=[1, 2])
        def buffer():
            pointer = check(rt.cudaMalloc(8))
            yield pointer
            rt.cudaFree(pointer)

        def test_cold(): lib.starts_lazily()
        def test_warm(): lib.starts_lazily()
        def test_warm_too(): lib.starts_lazily()

        def test_waits(buffer): lib.wait()
        def test_leaks(): lib.leaks_on_error()
        """
    second = """
        @pytest.mark.parametrize("number", range(3))
        def test_leaks_too(number): lib.leaks_on_error()

        def test_waits_too(): lib.wait()
        def test_no_cuda(): pass
        def test_warm_last(): lib.starts_lazily()
        """
    return write(tmp_path_factory.mktemp("suite"), test_a=first, test_b=second)


@pytest.fixture(scope="module")
def in_order(suite):
    return run_pytest(suite, "sim", *QUICK)


def test_the_first_of_each_kind_has_the_trials(in_order):
    assert trials(in_order) == {"test_cold": 1, "test_warm": 1, "test_waits[1]": 1, "test_leaks": 5}
    assert shares(in_order) == {
        **dict.fromkeys(["test_warm_too", "test_warm_last"], "test_warm"),
        **dict.fromkeys(["test_waits[2]", "test_waits_too"], "test_waits[1]"),
        **{f"test_leaks_too[{number}]": "test_leaks" for number in range(3)},
    }
    assert "0 warnings (7 tests shared another's trials)" in in_order.stdout
    assert in_order.test("test_leaks_too[0]")["calls"] == 3
    assert not any(test["notes"] for test in in_order.report["tests"])


def test_a_bug_is_found_once_and_replays(suite, in_order):
    [finding] = in_order.report["findings"]
    assert (in_order.status, finding["kind"], finding["test"]) == (1, "leak", "test_a.py::test_leaks")
    replayed = replay(suite, "sim", finding)
    assert (replayed.status, "leak: " in replayed.stdout) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["-p reverse", "-p pytest_randomly --randomly-seed=1", "-p xdist -n 2"])
def test_order_and_jobs_change_nothing(suite, in_order, arguments):
    other = run_pytest(suite, "sim", *QUICK, *arguments.split())
    assert (trials(other), shares(other)) == (trials(in_order), shares(in_order))
    [finding], [expected] = other.report["findings"], in_order.report["findings"]
    assert finding | {"replay": ""} == expected | {"replay": ""}
    assert other.report["coverage"] == in_order.report["coverage"]


@pytest.mark.slow
def test_coverage_is_that_of_a_default_sweep(suite, in_order, device):
    default = run_pytest(suite, device, "--faultcuda-sweep")
    quick = in_order if device == "sim" else run_pytest(suite, device, *QUICK)
    assert quick.report["coverage"] == default.report["coverage"]
    assert sum(trials(quick).values()) < sum(trials(default).values()) / 2


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    tests = """
        @pytest.mark.skip
        def test_skipped(): lib.wait()

        @pytest.mark.xfail
        def test_may_fail(): lib.wait()

        @inject(sync="illegal_address")
        def test_marked():
            with pytest.raises(GpuError): lib.wait()

        def test_fails():
            lib.wait()
            assert False

        def test_crashes_in_a_fork():
            lib.wait()
            if os.getpid() != PID: os.kill(os.getpid(), signal.SIGKILL)

        def test_deselected(): lib.wait()

        def test_first(): lib.wait()

        def test_writes():
            lib.wait()
            with open("written", "a") as file: file.write("x")

        def test_other_line(): lib.wait_elsewhere()

        def test_twice():
            for _ in range(2): lib.wait()

        def test_own_line(): check(rt.cudaDeviceSynchronize())
        def test_own_line_too(): check(rt.cudaDeviceSynchronize())

        @sweep(raises=KeyError)
        def test_expects_another_error(): lib.wait()

        @pytest.mark.faultcuda_accept("leak", reason="known")
        def test_accepts(): lib.wait()

        @sweep(depth="sites")
        def test_not_quick(): lib.wait()

        def test_keeps(): lib.keep()
        def test_keeps_too(): lib.keep()

        PID = os.getpid()
        """
    library = LIBRARY + "def keep(): check(rt.cudaMalloc(8))"
    folder = write(tmp_path_factory.mktemp("mixed"), test_it=tests, lib=library)
    return folder, run_pytest(folder, "sim", *QUICK, "-k", "not deselected")


def test_a_test_that_cannot_be_swept_is_not_relied_on(mixed):
    assert shares(mixed[1])["test_writes"] == "test_first"
    assert "crashed" in mixed[1].test("test_crashes_in_a_fork")["notes"][0]
    assert (mixed[1].test("test_fails")["outcome"], mixed[1].test("test_marked")["fired"]) == ("failed", 1)


def test_tests_that_differ_do_not_share(mixed):
    names = "first other_line twice own_line own_line_too expects_another_error accepts not_quick keeps"
    assert trials(mixed[1]).keys() == {f"test_{name}" for name in names.split()}
    assert mixed[1].kinds()["test_it.py::test_expects_another_error"] == {"wrong-error"}


def test_a_sharing_test_is_still_checked_without_faults(mixed):
    assert shares(mixed[1])["test_keeps_too"] == "test_keeps"
    assert mixed[1].kinds("warning")["test_it.py::test_keeps_too"] == {"leak"}


def test_the_survey_leaves_no_file_changed(mixed):
    assert (mixed[0] / "written").read_text() == "x"


def test_full_coverage_stays_full_with_only(tmp_path, device):
    tests = """
        import other
        def test_one(): lib.wait()
        def test_two(): lib.wait()
        def test_outside(): other.wait()
        def test_outside_too(): other.wait()
        """
    flags = "--faultcuda-only=lib.py", "--faultcuda-fail-under=100"
    child = run_pytest(write(tmp_path, test_it=tests, other=LIBRARY), device, *QUICK, *flags)
    assert (child.status, trials(child), shares(child)) == (0, {"test_one": 1}, {"test_two": "test_one"})
    assert "100% (1 of 1), without 1 site outside only=" in child.stdout


@pytest.mark.slow
def test_a_site_that_the_survey_did_not_see_is_swept(tmp_path):
    tests = """
        def test_one(): lib.wait()

        def test_two():
            lib.wait()
            if "ORDER" not in os.environ: lib.leaks_on_error()

        def test_three(): lib.wait()

        @pytest.fixture(autouse=True)
        def ordered(request):
            yield
            if request.node.name == "test_one": os.environ["ORDER"] = "usual"
        """
    child = run_pytest(write(tmp_path, test_it=tests), "sim", *QUICK, "-p", "reverse")
    assert (shares(child), child.kinds()["test_it.py::test_two"]) == ({"test_three": "test_one"}, {"leak"})


@pytest.mark.slow
def test_the_gate_fails_if_the_trials_that_tests_rely_on_are_lost(tmp_path):
    tests = """
        def test_one():
            lib.wait()
            if os.path.exists("ready"): pytest.skip()

        def test_two(): lib.wait()
        def test_three(): lib.wait_elsewhere()
        """
    hook = "def pytest_runtest_logstart(): open('ready', 'w').close()"
    child = run_pytest(write(tmp_path, test_it=tests, conftest=hook), "sim", *QUICK)
    assert child.status == 1
    assert "test_it.py::test_one was not swept, and 1 test relied on its trials" in child.stdout
    assert child.report["coverage"]["percent"] == 50


@pytest.mark.slow
def test_a_test_that_fails_only_the_first_time_fails(tmp_path):
    tests = """
        def test_one(): lib.wait()

        def test_two():
            lib.wait()
            is_there = os.path.exists("outside")
            os.system("touch outside")
            assert is_there
        """
    child = run_pytest(write(tmp_path, test_it=tests), "sim", *QUICK)
    assert (child.status, "it fails the first time that it runs" in child.stdout) == (1, True)


@pytest.mark.slow
def test_the_survey_goes_on_after_a_hang_and_under_exitfirst(tmp_path):
    tests = """
        def test_hangs_in_the_survey():
            while not os.path.exists("ready"): time.sleep(0.1)
            lib.wait()

        def test_one(): lib.wait()
        def test_two(): lib.wait()
        def test_leaks(): lib.leaks_on_error()
        def test_not_run(): lib.leaks_on_error()
        """
    hook = "def pytest_runtest_logstart(): open('ready', 'w').close()"
    child = run_pytest(write(tmp_path, test_it=tests, conftest=hook), "sim", *QUICK, "--faultcuda-timeout=1", "-x")
    assert (trials(child), shares(child)) == (
        {"test_hangs_in_the_survey": 1, "test_one": 1, "test_leaks": 5},
        {"test_two": "test_one"},
    )
    assert child.report["failures"] == ["1 finding."]
    assert "did not pass in the survey" in child.test("test_hangs_in_the_survey")["notes"][0]


@pytest.mark.slow
def test_where_a_fork_will_not_do_a_worker_makes_the_survey(tmp_path, device):
    tests = WITH_A_THREAD + dedent("""
        def test_cold(): lib.starts_lazily()
        def test_warm(): lib.starts_lazily()
        def test_warm_too(): lib.starts_lazily()
        """)
    child = run_pytest(write(tmp_path, test_it=tests), device, *QUICK, "-p", "reverse", "--faultcuda-fail-under=100")
    assert (child.status, shares(child)) == (0, {"test_warm_too": "test_warm"})
    assert child.report["coverage"]["covered"] == 2


@pytest.mark.slow
def test_a_known_bug_is_rechecked_when_an_earlier_test_appears(tmp_path):
    flags = *QUICK, "--faultcuda-baseline=known.json"
    write(tmp_path, test_b="def test_old(): lib.leaks_on_error()")
    assert run_pytest(tmp_path, "sim", *flags, "--faultcuda-write-baseline").status == 0
    [entry] = json.loads((tmp_path / "known.json").read_text())["known"]
    assert entry["seen"] == {"sim sweep depth=quick": ["test_b.py::test_old"]}

    write(tmp_path, test_a="def test_new(): lib.leaks_on_error()\ndef test_newer(): lib.leaks_on_error()")
    child = run_pytest(tmp_path, "sim", *flags)
    assert (child.status, child.report["stale"], shares(child)) == (0, [], {"test_newer": "test_new"})

    write(
        tmp_path,
        lib=LIBRARY.replace(
            "check(rt.cudaMemset(pointer, 0, 8))\n    ", "try: check(rt.cudaMemset(pointer, 0, 8))\n    finally: "
        ),
    )
    assert [each["kind"] for each in run_pytest(tmp_path, "sim", *flags).report["stale"]] == ["leak"]
