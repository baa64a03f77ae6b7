"""`jobs` where trials run in workers, as on a GPU."""

from pathlib import Path

import pytest
from children import WITH_A_THREAD, errors

pytestmark = pytest.mark.slow

SWEEP, JOBS = "--faultcuda-sweep", "--faultcuda-jobs=2"
LIBRARY = """
CACHE = []

def aborts():
    if rt.cudaFree(check(rt.cudaMalloc(8)))[0]:
        os.abort()

def leaks():
    first, second = check(rt.cudaMalloc(8)), check(rt.cudaMalloc(8))
    rt.cudaFree(first), rt.cudaFree(second)

def leaks_at_its_first_use():
    if not CACHE:
        scratch = check(rt.cudaMalloc(8))
        CACHE.append(check(rt.cudaStreamCreate()))
        rt.cudaFree(scratch)
"""
# A shell writes the log, so that it is neither undone nor seen as a change.
LOGGED = """
def note(text):
    os.system(f"echo {text} >> $LOG")

note("importing"), time.sleep(0.2), note("imported")
"""


@pytest.fixture
def logged(project, tmp_path):
    def logged(tests, *options):
        project.write(lib=LIBRARY, conftest=WITH_A_THREAD, test_it=f"import lib\n{LOGGED}{tests}")
        child = project.pytest(*options, LOG=str(tmp_path / "log"))
        assert child.report["tests"][0]["trials"], child.stdout
        return (tmp_path / "log").read_text().split()

    return logged


def test_the_findings_are_those_of_one_worker(project):
    tests = "import lib\ndef test_it(): lib.leaks_at_its_first_use(), lib.leaks(), lib.aborts()"
    project.write(lib=LIBRARY, conftest=WITH_A_THREAD, test_it=tests)
    one, several = (project.sweep(*options).report for options in ([], ["--faultcuda-jobs=3"]))
    assert sorted(each["kind"] for each in errors(one)) == ["crash", "leak", "leak"]
    assert (several["findings"], several["coverage"]) == (one["findings"], one["coverage"])


def test_spares_import_while_a_trial_runs_and_none_is_killed_in_its_imports(logged):
    log = logged("def test_it(): lib.aborts()", SWEEP, JOBS)
    assert log[:4] == ["importing", "imported"] * 2, "pytest and the first worker import alone"
    assert ["importing"] * 2 in [log[start : start + 2] for start in range(len(log))]
    assert log.count("importing") == log.count("imported")


def test_an_interrupt_does_not_wait_for_spares_that_are_stuck_in_their_imports(project, tmp_path):
    tests = """
        import signal
        STARTS = os.environ["STARTS"]
        os.system(f"echo {os.getpid()} >> {STARTS}")
        if len(open(STARTS).readlines()) > 2:
            time.sleep(1000)

        def test_it():
            use_cuda()
            if os.getpid() != int(open(STARTS).readline()):
                while len(starts := open(STARTS).readlines()) < 4:
                    time.sleep(0.01)
                os.kill(int(starts[0]), signal.SIGINT)
                time.sleep(1000)
    """
    starts = tmp_path / "starts"
    project.write(conftest=WITH_A_THREAD, test_it=tests)
    child = project.sweep(JOBS, "--faultcuda-timeout=100", STARTS=str(starts))
    assert (child.status, child.report["interrupted"]) == (pytest.ExitCode.INTERRUPTED, True), child.stdout
    assert [Path("/proc", pid).exists() for pid in starts.read_text().split()] == [False] * 4


def test_there_are_no_spares_if_an_import_changes_a_file(project, logged):
    (project.root / "history").write_text("")
    log = logged("with open('history', 'a') as file: file.write('x')\ndef test_it(): lib.aborts()", SWEEP, JOBS)
    assert log == ["importing", "imported"] * (len(log) // 2)
    assert (project.root / "history").read_text() == "x"


def test_a_file_that_error_paths_write_side_by_side_is_put_back(project):
    tests = """
        def test_it():
            try:
                use_cuda(), use_cuda()
            except CudaError:
                with open("errors", "a") as file:
                    file.write("another")
                raise
    """
    (project.root / "errors").write_text("the only one")
    child = project.write(conftest=WITH_A_THREAD, test_it=tests).sweep(JOBS)
    assert (child.status, (project.root / "errors").read_text()) == (0, "the only one"), child.stdout


def test_each_worker_keeps_the_files_of_its_fixtures_until_its_own_end(project, tmp_path):
    tests = """
        import lib, tempfile

        @pytest.fixture(scope="session")
        def data():
            folder = tempfile.mkdtemp(prefix="data")
            open(f"{folder}/rows", "w").close()
            yield f"{folder}/rows"
            shutil.rmtree(folder)

        def test_it(data):
            if not os.path.exists(data):
                os.system(f"touch {os.environ['TMPDIR']}/data-was-lost")
            lib.aborts(), use_cuda()
    """
    child = project.write(lib=LIBRARY, conftest=WITH_A_THREAD, test_it=tests).sweep(JOBS, TMPDIR=str(tmp_path))
    assert (child.kinds(), list(tmp_path.glob("data*"))) == ({"test_it.py::test_it": {"crash"}}, [])


@pytest.mark.parametrize("start", ["Path('out').unlink(missing_ok=True)", "shutil.rmtree('out', ignore_errors=True)"])
def test_there_are_no_spares_if_an_import_would_remove_a_file(project, logged, start):
    log = logged(
        f"from pathlib import Path\n{start}\ndef test_it(): lib.leaks()", SWEEP, JOBS, "--faultcuda-max-trials=2"
    )
    assert log == ["importing", "imported"] * 3, "pytest and two workers"


def test_no_spare_imports_while_a_test_runs_for_real(logged):
    tests = """
from faultcuda import sweep
@sweep(max_trials=1)
def test_it(): use_cuda()
def test_plain(): note("real")
"""
    assert logged(f"note('slowly'), time.sleep(1), note('done'){tests}", JOBS)[-1] == "real"


def test_first_uses_count_as_untried_if_no_new_worker_starts(project, tmp_path):
    tests = """
        import lib
        os.system("echo >> $STARTS")
        assert len(open(os.environ["STARTS"]).read()) <= 2

        def test_it(): lib.leaks_at_its_first_use(), use_cuda()
    """
    child = project.write(lib=LIBRARY, conftest=WITH_A_THREAD, test_it=tests).sweep(STARTS=str(tmp_path / "starts"))
    assert "its first uses were not swept: without any fault, the isolated run could not start" in child.stdout
    assert {each["verdict"] for each in child.report["coverage"]["sites"] if "lib.py" in each["site"]} == {"untried"}


def test_a_further_worker_that_cannot_start_is_not_tried_again(project, tmp_path):
    tests = """
        import lib
        os.system("echo >> $STARTS")
        assert len(open(os.environ["STARTS"]).read()) <= 2

        def test_it(): lib.leaks()
    """
    project.write(lib=LIBRARY, conftest=WITH_A_THREAD, test_it=tests)
    child = project.sweep(JOBS, STARTS=str(starts := tmp_path / "starts"))
    assert (child.only_kinds(), len(starts.read_text())) == ({"leak"}, 5), "pytest, a worker, two spares and one more"


@pytest.mark.parametrize("in_company", ["return", "assert False"])
def test_first_uses_are_planned_from_a_lone_run_if_new_workers_disturb_each_other(project, tmp_path, in_company):
    tests = f"""
        import lib

        def start():
            running = os.environ["RUNNING"]
            others = os.popen(f"cd {{running}}; touch $$; sleep 0.5; ls | grep -vx $$; sleep 0.5; rm $$").read()
            if others:
                {in_company}
            lib.leaks_at_its_first_use()

        def test_it():
            if not hasattr(lib, "has_started"):
                lib.has_started = True
                start()
            use_cuda()
    """
    project.write(lib=LIBRARY, conftest=WITH_A_THREAD, test_it=tests)
    (running := tmp_path / "running").mkdir()
    child = project.sweep(JOBS, RUNNING=str(running))
    assert "its first uses were not swept" not in child.stdout
    assert "untried" not in {each["verdict"] for each in child.report["coverage"]["sites"]}


def test_the_first_runs_of_further_workers_serve_as_the_control_for_first_uses(logged):
    tests = """
def test_it():
    if not lib.CACHE:
        note("cold"), time.sleep(1), note("warm")
    lib.leaks_at_its_first_use(), use_cuda()
"""
    log = [each for each in logged(tests, SWEEP, JOBS, "--faultcuda-max-trials=1") if each in ("cold", "warm")]
    assert " ".join(log) == "cold warm cold cold warm warm cold warm", "one worker, two at once, and the real run"
