"""`faultcuda run` and `faultcuda sweep` on Python programs."""

import shlex
import sys

import pytest
from children import replay, run_faultcuda

HEADER = "import sys, numpy as np, gpulib as lib\nfrom gpulib import rt\ndata = np.arange(4, dtype=np.int32)\n"


@pytest.fixture
def faultcuda_on(tmp_path, device):
    def run(source, verb, *options):
        (tmp_path / "it's.py").write_text(HEADER + source)
        return run_faultcuda(tmp_path, device, verb, *options, "--", sys.executable, "it's.py")

    return run


def test_without_faults_the_program_s_output_and_status_pass_through(faultcuda_on, device):
    child = faultcuda_on("print(lib.scoped(data), end=''); sys.exit(7)", "run")
    assert (child.status, child.stdout, child.only_kinds(), child.report["device"]) == (7, "[0 2 4 6]", set(), device)
    assert child.report["tests"][0]["id"] == shlex.join([sys.executable, "it's.py"])


def test_a_fault_that_is_handled_is_no_finding(faultcuda_on):
    child = faultcuda_on("print(lib.falls_back_to_cpu(data))", "run", "--inject", "malloc=oom")
    assert (child.status, child.stdout, child.only_kinds()) == (0, "[0 2 4 6]\n", set())


def test_a_finding_turns_status_0_into_1(faultcuda_on, tmp_path, device):
    source = "try: lib.frees_at_the_tail(data)\nexcept lib.GpuError: pass"
    child = faultcuda_on(source, "run", "--inject=launch=no_kernel_image")
    assert (child.status, child.only_kinds()) == (1, {"leak"})
    again = replay(tmp_path, device, child.report["findings"][0])
    assert (again.status, "leak: 16 bytes" in again.stderr) == (1, True)


@pytest.mark.parametrize(("owner", "expected"), [("GuardedStream", {"destructor-raised"}), ("QuietStream", set())])
def test_exit_reaches_a_global_owner(faultcuda_on, owner, expected):
    child = faultcuda_on(f"stream = lib.{owner}()", "run", "--inject=exit=unloading")
    assert (child.status, child.only_kinds(), child.report["tests"][0]["fired"]) == (len(expected), expected, 1)


def test_the_processes_that_it_starts_are_faulted_too(faultcuda_on):
    inner = "from cuda.bindings import runtime; print(runtime.cudaMalloc(8)[0].name)"
    child = faultcuda_on(
        f"import subprocess; subprocess.run([sys.executable, '-c', {inner!r}])", "run", "--inject=any=2"
    )
    assert child.stdout == "cudaErrorMemoryAllocation\n"


def test_a_signal_is_a_crash(faultcuda_on):
    child = faultcuda_on("import os\nif rt.cudaMalloc(8)[0]: os.abort()", "run", "--inject=malloc=oom")
    assert (child.status, child.only_kinds()) == (128 + 6, {"crash"})


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("with lib.scratch(8): print('done')", set()),
        ("def size(): return 0 if rt.cudaMemset(0, 0, 0)[0] else 1\nprint(size())", {"swallowed"}),
        ("import os\nprint(os.getpid(), rt.cudaMemset(0, 0, 0))", set()),
    ],
    ids=["clean", "swallowed", "output-differs-anyway"],
)
@pytest.mark.slow
def test_a_sweep_judges_a_program(faultcuda_on, tmp_path, device, source, expected):
    child = faultcuda_on(source, "sweep")
    assert (child.status, child.only_kinds(), child.stdout) == (len(expected), expected, "")
    if expected:
        assert "swallowed: " in replay(tmp_path, device, child.report["findings"][0]).stderr


def test_a_sweep_that_sees_no_cuda_call_fails(tmp_path, device):
    child = run_faultcuda(tmp_path, device, "sweep", "--", "true")
    assert (child.status, "The sweep saw no CUDA call" in child.stderr) == (1, True)


def test_what_the_collector_releases_as_the_exit_is_summed_up_is_no_leak(tmp_path, device):
    (tmp_path / "cycle.py").write_text(
        """
import gc
from cuda.bindings import runtime as rt
from faultcuda._intercept.python import Watch
from faultcuda.raii import DeviceBuffer

cycle = [DeviceBuffer(64)]
cycle.append(cycle)
assert rt.cudaMalloc(64)[0]
rt.cudaGetLastError()
gc.disable()
del cycle
count = Watch.live
Watch.live = lambda watch: (count(watch), gc.collect())[0]
"""
    )
    done = run_faultcuda(tmp_path, device, "run", "--inject=malloc=oom,nth=2", "--", sys.executable, "cycle.py")
    assert (done.status, done.report["tests"][0]["fired"]) == (0, 1), done.stderr
    assert [each["kind"] for each in done.report["findings"] if each["kind"] != "late-release"] == []
