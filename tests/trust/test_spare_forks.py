"""The next trial is forked while the present one runs."""

import os
import subprocess

import pytest
from children import findings

pytestmark = [pytest.mark.sim, pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")]

# A shell writes the log, so that it is not undone.
LEAKS = """
    from faultcuda._isolation import descendants

    STATE = []

    def siblings():
        return set(descendants(os.getppid())) - {os.getpid()}

    def test_it():
        STATE.append(os.getpid())
        assert set(STATE) == {os.getpid()}, "it sees what another trial did"
        try:
            first, second = check(rt.cudaMalloc(8)), check(rt.cudaMalloc(8))
        except CudaError:
            time.sleep(0.3)
            os.system(f"echo {os.getpid()} {' '.join(map(str, siblings()))} >> $LOG")
            for pid in siblings() if os.environ.get("KILLS") else ():
                os.kill(pid, 9)
            raise
        rt.cudaFree(first), rt.cudaFree(second)
"""


def sweep(project, log, *options, **variables):
    """The report, and whether any trial's process was there during an earlier one."""
    child = project.write(test_it=LEAKS).sweep(*options, LOG=str(log), **variables)
    assert [each["kind"] for each in child.report["findings"]] == ["leak"], child.stdout
    trials = [line.split() for line in log.read_text().splitlines()]
    return child.report, any(
        later[0] in earlier[1:] for index, earlier in enumerate(trials) for later in trials[index:]
    )


def test_a_spare_becomes_the_next_trial_and_its_death_changes_nothing(project, tmp_path):
    usual, had_spares = sweep(project, tmp_path / "usual")
    killing, kept_spares = sweep(project, tmp_path / "killing", KILLS="1")
    assert (had_spares, kept_spares) == (True, False)
    assert (killing["findings"], killing["coverage"]) == (usual["findings"], usual["coverage"])


def test_the_spares_of_several_jobs_change_no_result(project, tmp_path):
    usual, _ = sweep(project, tmp_path / "usual")
    project.write(conftest="os.sched_getaffinity = lambda pid: set(range(4))")
    several, had_spares = sweep(project, tmp_path / "several", "--faultcuda-jobs=2")
    assert had_spares
    assert (several["findings"], several["coverage"]) == (usual["findings"], usual["coverage"])


def test_there_is_none_under_xdist_whose_workers_have_the_cores(project, tmp_path):
    assert not sweep(project, tmp_path / "log", "-p", "xdist", "-n1")[1]


SPOOL = """
    import ctypes, lib

    @pytest.fixture(scope="session")
    def spool(tmp_path_factory):
        folder = tmp_path_factory.mktemp("spool")
        def begin(): (folder / str(os.getpid())).touch()
        begin()
        if os.environ["HANDLER"] == "python":
            os.register_at_fork(after_in_child=begin)
        else:
            ctypes.CDLL("./handlers.so").spool_in(bytes(folder))
        return folder

    def test_it(spool):
        (spool / str(os.getpid())).stat()
        time.sleep(0.05), use_cuda(), lib.leaks()
"""
NATIVE_SPOOL = """
    #include <pthread.h>
    #include <stdio.h>
    #include <string.h>
    #include <unistd.h>
    static char *folder, path[4096];
    static void begin(void) { sprintf(path, "%s/%d", folder, getpid()), fclose(fopen(path, "w")); }
    void spool_in(char *name) { folder = strdup(name), pthread_atfork(0, 0, begin); }
"""


def build_handlers(project, source):
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", project.root / "handlers.so"]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.parametrize("handler", ["python", "native"])
def test_what_a_handler_of_forks_makes_is_not_undone_with_the_trial_before(project, handler):
    leaks = "def leaks(): [rt.cudaFree(each) for each in (check(rt.cudaMalloc(8)), check(rt.cudaMalloc(8)))]"
    project.write(lib=leaks, test_it=SPOOL)
    build_handlers(project, NATIVE_SPOOL)
    child = project.sweep(HANDLER=handler)
    assert (child.only_kinds(), findings(child, kind="not-fired")) == ({"leak"}, []), child.stdout


NATIVE_LOCK = """
    #include <fcntl.h>
    #include <sys/file.h>
    #include <pthread.h>
    #include <unistd.h>
    static void await_lock(void) {
        int file = open("pytest.ini", O_RDONLY);
        usleep(50000), flock(file, LOCK_EX), close(file);
    }
    void watch_forks(void) { pthread_atfork(await_lock, 0, 0); }
"""


def test_a_native_handler_that_waits_for_a_hung_trial_does_not_hang_the_sweep(project):
    tests = """
        import ctypes, fcntl
        ctypes.CDLL("./handlers.so").watch_forks()

        def test_it():
            with open("pytest.ini") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                if rt.cudaDeviceSynchronize()[0]:
                    time.sleep(1000)
    """
    build_handlers(project, NATIVE_LOCK)
    assert project.write(test_it=tests).sweep("--faultcuda-timeout=1").only_kinds() == {"hang"}


@pytest.mark.parametrize("when", ["before", "after_in_parent", "after_in_child"])
def test_there_is_none_if_the_project_has_a_handler_of_forks(project, tmp_path, when):
    assert not sweep(project.write(conftest=f"os.register_at_fork({when}=lambda: None)"), tmp_path / "log")[1]


def test_it_does_not_copy_a_file_as_the_trial_before_has_changed_it(project):
    tests = """
        import mmap

        @pytest.fixture(scope="session")
        def data():
            with open("data", "rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)

        def test_it(data):
            if data[0]:
                os.system("touch stale")
            data[1] = 1
            with open("data", "r+b") as file:
                file.write(b"x"), file.flush(), time.sleep(0.1), file.seek(0), file.write(bytes(1))
            use_cuda(), use_cuda()
    """
    (project.root / "data").write_bytes(bytes(4096))
    child = project.write(test_it=tests).sweep()
    assert (child.status, (project.root / "stale").exists()) == (0, False), child.stdout
