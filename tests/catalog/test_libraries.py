"""A library is one module of the catalog."""

import re
import shutil
import sys
from importlib.metadata import PackageNotFoundError, files
from pathlib import Path

import pytest
from children import run_python

import faultcuda
from faultcuda._catalog import DRIVER, RUNTIME, bindings, describe, library_of, status_error, status_members
from faultcuda._faults import parse_spec
from faultcuda._intercept.native.rules import encode

MODULE = """
from ..library import ErrorCodes, Kind, Library

LIBRARY = Library(
    name="toy",
    file_names=["libtoy.so.1"],
    status_type="toyStatus",
    success=0,
    errors=ErrorCodes({"oom": 3, "jammed": 700, "internal": 14}, fallback=14),
    handles=[Kind("plan", bad_release=7)],
    functions={"create": [("cudaLikeName", "+plan")], "destroy": [("toyDestroy", "-plan")]},
)
"""
SCRIPT = """
from pathlib import Path
from faultcuda._catalog import LIBRARIES, RUNTIME, describe, find_error, library_of
from faultcuda._intercept.native.build import build_driver
from faultcuda._intercept.native.rules import encode
from faultcuda._faults import parse_spec

toy = library_of("cudaLikeName")
assert (toy.name, describe("toyDestroy").releases.name) == ("toy", "plan")
assert [find_error(name).status_in(toy) for name in ("oom", "jammed", "no_device")] == [3, 700, 14]
assert (find_error("jammed").status_in(RUNTIME), find_error("jammed").sticky) == (999, False)
assert find_error(700).name == "illegal_address"
(fault,) = parse_spec("TOYDESTROY=jammed").faults
assert (fault.family, encode(fault).statuses[LIBRARIES.index(toy)]) == ("destroy", 700)
build_driver(Path("standin.so"), ["-O0"])
assert b"toyDestroy" in Path("standin.so").read_bytes()
"""


def test_a_new_module_adds_its_functions_handles_and_errors(tmp_path):
    unneeded = shutil.ignore_patterns("*.so", "ptx")
    shutil.copytree(Path(faultcuda.__file__).parent, tmp_path / "faultcuda", ignore=unneeded)
    (tmp_path / "faultcuda/_catalog/libraries/toy.py").write_text(MODULE)
    done = run_python(tmp_path, "sim", "-c", SCRIPT)
    assert done.status == 0, done.stderr


@pytest.mark.parametrize("library", [DRIVER, RUNTIME], ids=lambda each: each.name)
def test_a_library_s_row_agrees_with_its_bindings(library):
    assert status_members(library)[library.success].name.lower().endswith("success")
    names = [name for name in bindings.functions() if library_of(name) is library]
    assert len(names) > 250
    assert all(hasattr(sys.modules[library.python_module], name) for name in names)
    assert [
        name for name in names if bindings.prototype(name).returns != library.status_type and describe(name).can_fail
    ] == []


def test_every_function_can_be_named_in_a_rule_for_c():
    for name in [*bindings.functions(), "cudaLaunchKernel", "cuGLInit"]:
        assert f" {name.partition('_')[0]} " in encode(parse_spec(f"{name}=oom").faults[0]).functions.decode()


def test_every_error_after_which_the_process_must_be_relaunched_is_sticky():
    try:
        header = next(each for each in files("nvidia-cuda-runtime") if each.name == "driver_types.h").read_text()
    except PackageNotFoundError:
        pytest.skip("needs NVIDIA's headers")
    documented = re.findall(r"/\*\*((?:(?!\*/).)*)\*/\s*cudaError\w+\s*=\s*(\d+)", header, re.DOTALL)
    fatal = {int(number) for text, number in documented if "relaunched" in text}
    sticky = {int(number) for _, number in documented if status_error(int(number)).sticky}
    assert len(fatal) > 10
    assert sticky == fatal | {214, 220}  # Uncorrectable errors of the memory and of NVLink.
