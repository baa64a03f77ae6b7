"""The frameworks on a real GPU. Each suite runs in a process of its own."""

from importlib.util import find_spec
from pathlib import Path

import pytest
from children import run_pytest

pytestmark = pytest.mark.gpu


def run_suite(kind, package, *arguments):
    if not find_spec(package):
        pytest.skip(f"needs {package}")
    return run_pytest(Path(__file__).with_name("suites"), "gpu", f"{kind}_{package.replace('.', '_')}.py", *arguments)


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
def test_each_raises_its_own_errors_and_the_next_test_passes(package, summary, leaks):
    child = run_suite("marked", package)
    assert f"= {summary}" in child.stdout
    assert len(errors(child)) == len(leaks)
    assert all(each["message"].startswith(leak) for each, leak in zip(errors(child), leaks, strict=True))


@pytest.mark.parametrize("package", ["torch", "cupy", "nvmath"])
def test_each_meets_the_faults_of_nvidias_libraries(package):
    child = run_suite("libraries", package)
    assert child.status == 0, child.stdout


def test_a_sweep_lists_cupy_s_raising_destructors_as_cupy_s():
    child = run_suite("ordinary", "cupy", "--faultcuda-sweep", "-k", "streams or unpooled")
    found = [each for each in child.report["findings"] if each["kind"] == "destructor-raised"]
    assert (child.status, {each["owner"][:4] for each in found}) == (0, {"cupy"}), child.stdout
    destructors = {".".join(each["message"].split()[0].split(".")[-2:]) for each in found}
    assert destructors == {"Event.__del__", "Stream.__del__", "Memory.__dealloc__"}


def test_a_sweep_of_plain_pytorch_code_is_clean():
    child = run_suite("ordinary", "torch", "--faultcuda-sweep", "-k", "arithmetic")
    assert (child.status, errors(child)) == (0, []), child.stdout
    assert child.report["tests"][0]["trials"] >= 10
