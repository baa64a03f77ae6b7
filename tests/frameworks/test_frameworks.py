"""The frameworks on either device. Each suite runs in a process of its own."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from children import run_faultcuda, run_pytest

SUITES = Path(__file__).with_name("suites")


@pytest.fixture
def run_suite(device):
    def run_suite(kind, package, *arguments):
        if not find_spec(package) or (package, device) == ("jax", "sim"):
            pytest.skip(f"needs {package}, on a device that runs it")
        return run_pytest(SUITES, device, f"{kind}_{package.replace('.', '_')}.py", *arguments)

    return run_suite


def errors(child):
    return [each for each in child.report["findings"] if each["severity"] == "error"]


@pytest.mark.parametrize(
    ("package", "summary", "leaks"),
    [
        ("torch", "1 failed, 9 passed", ["4 MiB of PyTorch's pool"]),
        ("cupy", "1 failed, 7 passed", ["8 MiB of CuPy's pool"]),
        ("jax", "5 passed", []),
        ("cuda.core", "1 failed, 5 passed", ["256 bytes of device memory"]),
    ],
)
def test_each_raises_its_own_errors_and_the_next_test_passes(run_suite, package, summary, leaks):
    child = run_suite("marked", package)
    assert f"= {summary}" in child.stdout
    assert len(errors(child)) == len(leaks)
    assert all(each["message"].startswith(leak) for each, leak in zip(errors(child), leaks, strict=True))


@pytest.mark.parametrize("package", [pytest.param("torch", marks=pytest.mark.gpu), "cupy", "nvmath"])
def test_each_meets_the_faults_of_nvidias_libraries(run_suite, package):
    child = run_suite("libraries", package)
    assert child.status == 0, child.stdout


def test_a_sweep_lists_cupy_s_raising_destructors_as_cupy_s(run_suite):
    child = run_suite("ordinary", "cupy", "--faultcuda-sweep", "-k", "streams or unpooled")
    found = [each for each in child.report["findings"] if each["kind"] == "destructor-raised"]
    assert (child.status, {each["owner"][:4] for each in found}) == (0, {"cupy"}), child.stdout
    destructors = {".".join(each["message"].split()[0].split(".")[-2:]) for each in found}
    # CuPy compiles only while its cache is cold.
    assert destructors - {"_NVRTCProgram.__del__"} == {"Event.__del__", "Stream.__del__", "Memory.__dealloc__"}


def test_a_sweep_of_plain_pytorch_code_is_clean(run_suite):
    child = run_suite("ordinary", "torch", "--faultcuda-sweep", "-k", "arithmetic")
    assert (child.status, errors(child)) == (0, []), child.stdout
    assert child.report["tests"][0]["trials"] >= 10


@pytest.mark.sim
@pytest.mark.parametrize("package", ["torch", "cupy"])
def test_the_simulator_gives_the_numbers_of_the_cpu(run_suite, package):
    child = run_suite("numbers", package)
    assert (child.status, "skipped" in child.stdout) == (0, False), child.stdout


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
