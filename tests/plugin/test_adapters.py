"""How adapters are run. The real frameworks are in tests/frameworks."""

import pytest
from children import run_faultcuda, run_pytest, write_modules

ADAPTER = """
TESTED = ("1.2",)

def adapt(package, device, say):
    package.before = hasattr(package, "__version__")
    yield
    package.after = device
    say(f"{1 / package.divisor} was said")
"""
CONFTEST = """
from faultcuda.plugin import hookimpl

@hookimpl
def faultcuda_adapters():
    return {"toy": "toy_adapter"}
"""
TEST = """
import sys
assert "toy_adapter" not in sys.modules
import toy

def test_it():
    assert (toy.before, toy.after) == (False, {device!r})
"""


@pytest.mark.parametrize(
    ("version", "divisor", "lines"),
    [
        ("1.2.3", 2, ["0.5 was said"]),
        ("1.20", 2, ["0.5 was said", "it was tested with toy 1.2, and this is 1.20."]),
        ("1.2", 0, ["the adapter for toy failed, so some or all of its calls will not be seen: ZeroDivisionError"]),
    ],
)
def test_a_plugin_s_adapter_runs_around_the_import_and_is_heard(tmp_path, device, version, divisor, lines):
    toy = f"__version__, divisor = {version!r}, {divisor}"
    write_modules(tmp_path, conftest=CONFTEST, toy_adapter=ADAPTER, toy=toy, test_toy=TEST.format(device=device))
    child = run_pytest(tmp_path, device, "-q")
    said = [line.removeprefix("faultcuda: ") for line in child.stdout.splitlines() if line.startswith("faultcuda: ")]
    assert (child.status, [each.partition("(")[0] for each in said]) == (0, lines), child.stdout


@pytest.mark.parametrize("package", ["jax", "warp"])
def test_what_needs_a_gpu_says_so_once(tmp_path, package):
    (tmp_path / f"{package}.py").touch()
    done = run_faultcuda(tmp_path, "sim", "run", "--", "python", "-c", f"import {package}, {package}")
    [line] = [each for each in done.stderr.splitlines() if each.startswith("faultcuda: ")]
    assert (f"{package} cannot use the simulator" in line, "needs a GPU" in line) == (True, True)


def test_a_package_whose_adapter_fails_is_kept_from_the_simulator(tmp_path):
    (tmp_path / "torch.py").write_text("class version:\n    cuda = '13.0'")
    script = "import torch; from faultcuda._sim.frameworks import admitted; print(admitted)"
    done = run_faultcuda(tmp_path, "sim", "run", "--", "python", "-c", script, XDG_CACHE_HOME=str(tmp_path))
    assert (done.stdout, "the adapter for torch failed" in done.stderr) == ("set()\n", True)


@pytest.mark.parametrize("name", ["ctypes.util.find_library('cuda')", "'/usr/lib/libcuda.so.580.1'", "b'libcuda.so'"])
def test_ctypes_finds_the_stand_in_however_it_looks(tmp_path, device, name):
    script = f"import ctypes.util; print(ctypes.CDLL({name}).cuInit(0))"
    done = run_faultcuda(tmp_path, device, "run", "--inject=init=no_device", "--", "python", "-c", script)
    assert done.stdout == "100\n", done.stderr
