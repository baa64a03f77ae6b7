"""The frameworks on either device. Each suite runs in a process of its own."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from building import PYPI_NVCC
from children import errors, findings, run_faultcuda, run_pytest

SUITES = Path(__file__).with_name("suites")


@pytest.fixture
def run_suite(device):
    def run_suite(kind, package, *arguments, **variables):
        if not find_spec(package) or (package, device) == ("jax", "sim"):
            pytest.skip(f"needs {package}, on a device that runs it")
        return run_pytest(SUITES, device, f"{kind}_{package.replace('.', '_')}.py", *arguments, **variables)

    return run_suite


@pytest.fixture
def toolkit_variables(tmp_path):
    """Lay NVIDIA's wheels out as a toolkit, if they have nvcc."""
    if not PYPI_NVCC:
        return {}
    wheels, libraries = Path(PYPI_NVCC).parents[1], tmp_path / "lib64"
    libraries.mkdir()
    (libraries / "libcudart.so").symlink_to(wheels / "lib" / "libcudart.so.13")
    for part in "bin", "include", "nvvm":
        (tmp_path / part).symlink_to(wheels / part)
    path = os.pathsep.join([str(Path(sys.executable).parent), str(wheels / "bin"), os.environ["PATH"]])
    return {"CUDA_HOME": str(tmp_path), "PATH": path, "LD_LIBRARY_PATH": str(wheels / "lib")}


@pytest.mark.parametrize(
    ("package", "summary", "leaks"),
    [
        ("torch", "1 failed, 14 passed", ["4 MiB of PyTorch's pool"]),
        ("cupy", "2 failed, 9 passed", ["2 MiB of CuPy's pool", "8 MiB of CuPy's pool"]),
        ("jax", "5 passed", []),
        ("cuda.core", "1 failed, 5 passed", ["256 bytes of device memory"]),
    ],
)
def test_each_raises_its_own_errors_and_the_next_test_passes(run_suite, package, summary, leaks):
    child = run_suite("marked", package)
    assert f"= {summary}" in child.stdout
    assert len(errors(child)) == len(leaks)
    assert all(each["message"].startswith(leak) for each, leak in zip(errors(child), leaks, strict=True))


def test_a_sweep_blames_the_line_that_made_a_leaked_tensor(run_suite):
    child = run_suite("search", "torch", "--faultcuda-sweep")
    [leak] = errors(child)
    assert (leak["test"], leak["cause"][0]["site"]) == ("search_torch.py::test_keeping_the_exception", "tuning.py:9")
    assert "16 KiB from tuning.py:9" in leak["message"]


@pytest.mark.parametrize("allocator", ["backend:native", "backend:cudaMallocAsync", "expandable_segments:True"])
def test_correct_code_is_quiet_whatever_pytorch_s_settings(run_suite, allocator):
    child = run_suite("settings", "torch", "--faultcuda-sweep", "-k", "not threads", PYTORCH_CUDA_ALLOC_CONF=allocator)
    assert (child.status, errors(child), "standin" in json.dumps(child.report)) == (0, [], False), child.stdout


def test_openmp_s_threads_do_not_hang_a_trial(run_suite):
    child = run_suite("settings", "torch", "--faultcuda-sweep", "--faultcuda-max-trials=2", "-k", "threads")
    assert (child.status, child.report["tests"][0]["trials"]) == (0, 2), child.stdout


def test_a_named_cache_may_keep_tensors(run_suite):
    child = run_suite("search", "torch", "--faultcuda-sweep", "--faultcuda-caches=tuning.py:9", "-k", "exception")
    assert child.test("test_keeping_the_exception")["trials"], child.stdout
    assert [each for each in errors(child) if "tuning.py:9" in each["message"]] == [], child.stdout


@pytest.mark.parametrize(
    ("package", "category"), [("torch", "torch.jit.TracerWarning"), ("cupy", "cupy.exceptions.ComplexWarning")]
)
def test_a_warning_filter_may_import_the_framework_before_faultcuda(run_suite, device, package, category):
    warning_filter, fault = f"-Wignore::{category}", "--faultcuda-inject=malloc=oom"
    child = run_suite("ordinary", package, warning_filter, "--faultcuda-sweep", fault, "-k", "arithmetic")
    assert (child.status, child.report["tests"][0]["fired"]) == (0, 1), child.stdout
    child = run_suite("marked", package, warning_filter, "-k", "rejected or could_serve")
    # On a GPU the driver is then loaded already, so pytest's own process cannot fail its calls, and says so.
    expected = (0, False) if device == "sim" else (1, True)
    assert (child.status, "Start the program with `faultcuda run --`" in child.stdout) == expected, child.stdout
    assert "skipped" not in child.stdout


@pytest.mark.parametrize("package", ["tinygrad", "pycuda", "mlx", "nvmath", "rmm"])
def test_other_packages_compute_and_meet_faults(package, device, toolkit_variables):
    if not find_spec(package):
        pytest.skip(f"needs {package}")
    child = run_pytest(SUITES, device, "others.py", "-k", package, **toolkit_variables)
    assert (child.status, "faultcuda: it was tested" in child.stdout) == (0, False), child.stdout


@pytest.mark.sim
@pytest.mark.skipif(not find_spec("mlx"), reason="needs mlx")
def test_mlx_s_cache_of_machine_code_is_left_alone(toolkit_variables, tmp_path):
    cache = tmp_path / "kernels"
    child = run_pytest(SUITES, "sim", "others.py", "-k", "mlx", MLX_PTX_CACHE_DIR=str(cache), **toolkit_variables)
    assert (child.status, cache.exists()) == (0, False), child.stdout


@pytest.mark.skipif(not find_spec("rmm"), reason="needs rmm")
def test_rmm_s_abort_is_its_own_whichever_way_it_dies(device):
    child = run_pytest(
        SUITES, device, "others.py", "-k", "computes and rmm", "--faultcuda-sweep", "--faultcuda-max-trials=8"
    )
    assert (child.report["tests"][0]["trials"], errors(child), bool(findings(child, kind="crash"))) == (8, [], True)
    assert "Gate failed: No site of the project was swept" in child.stdout, "the test itself calls RMM"


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_extensions_triton_and_torch_compile(device, toolkit_variables):
    child = run_pytest(SUITES, device, "compiled_torch.py", **toolkit_variables)
    assert (child.status, "3 passed" in child.stdout) == (0, True), child.stdout


@pytest.mark.sim
@pytest.mark.skipif(not find_spec("pynvml"), reason="needs nvidia-ml-py")
def test_nvml_agrees_with_cuda(tmp_path):
    script = """
from pynvml import *
from cuda.bindings import runtime
nvmlInit()
runtime.cudaSetDevice(1), runtime.cudaMalloc(1 << 30)
device = nvmlDeviceGetHandleByUUID(nvmlDeviceGetUUID(nvmlDeviceGetHandleByIndex(1)))
for memory in nvmlDeviceGetMemoryInfo(device), nvmlDeviceGetMemoryInfo(device, nvmlMemory_v2):
    assert (memory.free, memory.total) == runtime.cudaMemGetInfo()[1:]
print(nvmlDeviceGetCount(), nvmlDeviceGetIndex(device), *nvmlDeviceGetCudaComputeCapability(device))
assert nvmlSystemGetCudaDriverVersion() == runtime.cudaDriverGetVersion()[1]
nvmlDeviceGetHandleByIndex(2)
"""
    done = run_faultcuda(tmp_path, "sim", "run", "--sim-devices=2", "--", "python", "-c", script)
    assert (done.stdout, "NVMLError_InvalidArgument" in done.stderr) == ("2 1 9 0\n", True), done.stderr


@pytest.mark.parametrize("package", [pytest.param("torch", marks=pytest.mark.gpu), "cupy", "nvmath"])
def test_each_meets_the_faults_of_nvidias_libraries(run_suite, package):
    child = run_suite("libraries", package)
    assert child.status == 0, child.stdout


def test_a_sweep_lists_cupy_s_raising_destructors_as_cupy_s(run_suite):
    child = run_suite("ordinary", "cupy", "--faultcuda-sweep", "-k", "streams or unpooled")
    found = findings(child, kind="destructor-raised")
    assert (child.status, {each["owner"][:4] for each in found}) == (0, {"cupy"}), child.stdout
    destructors = {".".join(each["message"].split()[0].split(".")[-2:]) for each in found}
    # CuPy compiles only while its cache is cold.
    assert destructors - {"_NVRTCProgram.__del__"} == {"Event.__del__", "Stream.__del__", "Memory.__dealloc__"}


def test_a_worker_tries_each_line_that_is_reached_only_at_its_first_use(run_suite):
    child = run_suite("first_use", "cupy", "--faultcuda-sweep")
    assert [(each["kind"], each["site"]) for each in errors(child)] == [("unrecovered", "queues.py:11")], child.stdout


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_what_is_imported_ahead_of_the_trials_makes_no_cuda_call(tmp_path, device):
    script = "import sys, torch, faultcuda._frameworks as each; each.import_ahead(); sys.modules['torch._dynamo']"
    done = run_faultcuda(tmp_path, device, "run", "--", "python", "-c", script)
    assert (done.status, done.report["tests"][0]["calls"]) == (0, 0), done.stderr


def test_a_sweep_of_plain_pytorch_code_is_clean(run_suite):
    child = run_suite("ordinary", "torch", "--faultcuda-sweep", "-k", "arithmetic")
    assert (child.status, errors(child)) == (0, []), child.stdout
    assert child.report["tests"][0]["trials"] >= 10


@pytest.mark.sim
@pytest.mark.parametrize("package", ["torch", "cupy"])
def test_the_simulator_gives_the_numbers_of_the_cpu(run_suite, package):
    child = run_suite("numbers", package)
    assert (child.status, "skipped" in child.stdout) == (0, False), child.stdout
    assert ("numbers come from its CPU kernels" in child.stdout.partition("collected")[0]) == (package == "torch")


@pytest.mark.sim
def test_a_trial_can_train_after_its_parent_has(run_suite):
    child = run_suite("numbers", "torch", "--faultcuda-sweep", "--faultcuda-max-trials=2", "-k", "backward_twice")
    assert [(each["outcome"], each["trials"]) for each in child.report["tests"]] == [("passed", 2)] * 2, child.stdout
    assert errors(child) == []


@pytest.mark.sim
def test_an_abort_in_pytorch_s_own_destructor_is_pytorch_s(run_suite):
    fault = "--faultcuda-inject=cublasLtMatmulDescDestroy=unloading"
    child = run_suite("numbers", "torch", "--faultcuda-sweep", fault, "-k", "training and perceptron")
    found = [(each["kind"], each["owner"][:5]) for each in child.report["findings"]]
    assert (child.status, found) == (0, [("crash", "torch")]), child.stdout


@pytest.mark.sim
def test_what_pytorch_cannot_do_on_the_simulator_is_named(run_suite):
    child = run_suite("unmodelled", "torch")
    assert ("= 2 failed" in child.stdout, errors(child)) == (True, []), child.stdout
    assert "does not model PyTorch's _flash_attention_forward" in child.stdout
    assert "has only machine code" in child.stdout


@pytest.mark.sim
@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_a_sample_of_pytorch_s_own_operators(tmp_path):
    done = run_faultcuda(tmp_path, "sim", "run", "--", "python", SUITES / "opinfo.py", "verdicts.json", "12")
    verdicts = json.loads((tmp_path / "verdicts.json").read_text())
    others = {
        name: each for name, each in verdicts.items() if each not in ("same", "no sample") and "sparse" not in name
    }
    assert (done.status, len(verdicts) > 50, others) == (0, True, {}), done.stderr


@pytest.mark.sim
def test_a_sweep_plans_no_call_that_only_fills_cupy_s_cache_on_disk(run_suite, tmp_path):
    child = run_suite("ordinary", "cupy", "--faultcuda-sweep", "-k", "arithmetic", XDG_CACHE_HOME=str(tmp_path))
    verdicts = {each["verdict"] for each in child.report["coverage"]["sites"]}
    assert (verdicts, findings(child, kind="not-fired")) == ({"survived"}, []), child.stdout


@pytest.mark.sim
def test_a_test_that_compiles_and_passes_only_once_is_reported_as_passed(run_suite, tmp_path):
    child = run_suite("once", "cupy", "--faultcuda-sweep", MADE=str(tmp_path / "made"), XDG_CACHE_HOME=str(tmp_path))
    [test] = child.report["tests"]
    assert (test["outcome"], test["trials"], "passes only once" in test["notes"][-1]) == ("passed", 0, True), (
        child.stdout
    )
