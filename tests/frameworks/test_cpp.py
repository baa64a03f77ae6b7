"""The founding bugs in C++, built by plain nvcc with its static runtime."""

import os
import subprocess
from pathlib import Path

import pytest
from building import NVCC, Toolkit, needs_nvcc
from children import run_faultcuda

pytestmark = [pytest.mark.gpu, needs_nvcc]
EXAMPLES = Path(__file__).parents[2] / "examples" / "cpp"


@pytest.mark.parametrize(
    ("name", "spec", "kind", "line"),
    [
        ("late_destructor", "exit=unloading", "crash", "cudaStreamDestroy(old)"),
        ("unchecked_launch", "launch=no_kernel_image,kernel=iota", "swallowed", "iota<<<"),
        ("leaky_gather", "launch=no_kernel_image,kernel=gather*", "leak", "gather<int><<<"),
    ],
)
def test_the_bug_is_found_at_its_line_and_the_fix_is_clean(tmp_path, name, spec, kind, line):
    source, variables = EXAMPLES / f"{name}.cu", os.environ | Toolkit(tmp_path).variables
    builds = [
        subprocess.Popen([NVCC, "-g", "-arch=native", f"-D{form}", source, "-o", tmp_path / form], env=variables)
        for form in ("BUGGY", "FIXED")
    ]
    assert [build.wait() for build in builds] == [0, 0]
    buggy, fixed = (
        run_faultcuda(EXAMPLES, "gpu", "sweep", f"--inject={spec}", "--", tmp_path / form)
        for form in ("BUGGY", "FIXED")
    )
    number = next(number for number, text in enumerate(source.read_text().splitlines(), 1) if line in text)
    assert {(each["kind"], each["site"]) for each in buggy.report["findings"]} == {(kind, f"{name}.cu:{number}")}
    assert (fixed.report["findings"], fixed.report["tests"][0]["trials"]) == ([], 1)
