"""Nothing that a trial started outlives the sweep, however that ends."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from children import WITH_A_THREAD, environment, eventually

STUCK = """
import subprocess

def work():
    try:
        use_cuda()
    except CudaError:
        subprocess.run(["sh", "-c", "setsid sleep 200 &"])
        open("stuck", "w").close()
        time.sleep(200)

if __name__ == "__main__":
    work()
"""
SWEEP = ["pytest", "-p", "faultcuda", "--faultcuda-sweep", "--faultcuda-timeout=150", "--faultcuda-report=report.json"]
COMMAND = ["faultcuda", "sweep", "--timeout=150", "--report=report.json", "--", sys.executable, "lib.py"]


def working_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found.append(int(process.name))
    return found


@pytest.mark.parametrize(
    ("arguments", "conftest", "number", "status"),
    [
        pytest.param(SWEEP, "", signal.SIGTERM, 2, id="fork-SIGTERM"),
        pytest.param(SWEEP, "", signal.SIGKILL, -9, id="fork-SIGKILL"),
        pytest.param(SWEEP, WITH_A_THREAD, signal.SIGHUP, 2, id="worker-SIGHUP"),
        pytest.param(SWEEP, WITH_A_THREAD, signal.SIGKILL, -9, id="worker-SIGKILL"),
        pytest.param([*SWEEP, "--faultcuda-jobs=2"], WITH_A_THREAD, signal.SIGTERM, 2, id="workers-SIGTERM"),
        pytest.param([*SWEEP, "--faultcuda-jobs=2"], WITH_A_THREAD, signal.SIGKILL, -9, id="workers-SIGKILL"),
        pytest.param(COMMAND, "", signal.SIGHUP, 129, id="command-SIGHUP"),
        pytest.param(COMMAND, "", signal.SIGKILL, -9, id="command-SIGKILL"),
    ],
)
def test_a_signal_leaves_no_process_and_no_file_of_a_trial(project, device, arguments, conftest, number, status):
    root = project.write(lib=STUCK, conftest=conftest, test_it="import lib\ndef test_it(): lib.work()").root
    (root / "tmp").mkdir()
    sweep = subprocess.Popen(
        [sys.executable, "-m", *arguments],
        cwd=root,
        env=environment(device, TMPDIR=str(root / "tmp")),
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    try:
        assert eventually((root / "stuck").exists), "no trial reached the error path"
        sweep.send_signal(number)
        assert sweep.wait(60) == status
        assert eventually(lambda: not working_in(root))
    finally:
        for pid in working_in(root):
            os.kill(pid, signal.SIGKILL)
    assert (list(root.glob("tmp/faultcuda-*/*/")), (root / "stuck").exists()) == ([], False)
    if number != signal.SIGKILL:
        report = json.loads((root / "report.json").read_text())
        assert (report["interrupted"], report["passed"]) == (True, False)


def test_a_project_that_reaps_its_own_children_still_has_its_crash_found(project):
    conftest = "import signal\nsignal.signal(signal.SIGCHLD, signal.SIG_IGN)"
    tests = "def test_it():\n    if rt.cudaDeviceSynchronize()[0]: os.abort()"
    [finding] = project.write(conftest=conftest, test_it=tests).sweep().report["findings"]
    assert finding["message"] == "the process died of SIGABRT"
