"""A sweep tells each bug around a library from its fix, on either device."""

import os
import re
from importlib.metadata import PackageNotFoundError, files
from pathlib import Path

import libraries
import pytest
from children import errors, findings, run_faultcuda, run_pytest

PROGRAMS = Path(__file__).with_name("programs")
SUITE = """
import pytest, wrappers

@pytest.mark.parametrize("fixed", [False, True], ids=["bug", "fix"])
@pytest.mark.parametrize("name, expected", {})
def test(name, expected, fixed):
    assert getattr(wrappers, name)(fixed) == expected

def test_determinant():
    assert wrappers.determinant() == 6
"""
CASES = {
    "scale": ([3, 3], "swallowed", "cublasSscal=execution_failed"),
    "plan_twice": (None, "invalid-release", "create=alloc_failed"),
    "describe": (None, "leak", "create=alloc_failed"),
    "compile_nothing": (None, "leak", "nvrtcCompileProgram=compilation"),
    "reduce": ([1], "leak", "nccl.*=async_error"),
}


@pytest.fixture(scope="module")
def swept(tmp_path_factory, device):
    folder = tmp_path_factory.mktemp("suite")
    (folder / "test_wrappers.py").write_text(SUITE.format([(name, row[0]) for name, row in CASES.items()]))
    path = os.pathsep.join([str(PROGRAMS), os.path.dirname(libraries.__file__)])
    # On a GPU, most of the time goes to making NCCL's communicators.
    return run_pytest(
        folder, device, "--faultcuda-sweep", "--faultcuda-jobs=3", PYTHONPATH=path, NCCL_MAX_NCHANNELS="2"
    )


def findings_of(swept, name, ending):
    [test] = (each for each in swept.report["tests"] if re.search(rf"\[{name}-.*{ending}]", each["id"]))
    assert test["trials"]
    return findings(swept, test=test["id"], severity="warning" if name == "compile_nothing" else "error")


@pytest.mark.parametrize("name", CASES)
def test_in_python(swept, name):
    _, kind, fault = CASES[name]
    [finding] = findings_of(swept, name, "bug")
    assert finding["kind"] == kind
    assert re.match(fault, finding["fault"])
    assert findings_of(swept, name, "fix") == []


def test_an_answer_for_a_singular_matrix_is_only_a_warning(swept):
    found = swept.test("test_determinant")["findings"]
    assert [(each["kind"], each["severity"], each["fault"].partition(",")[0]) for each in found] == [
        ("swallowed", "warning", "cusolverDnDgetrf=info")
    ]


def test_no_site_lies_inside_a_library(swept):
    functions = {each["function"] for each in swept.report["coverage"]["sites"]}
    assert {"cublasCreate", "cublasSscal", "ncclGroupEnd"} <= functions
    assert not {each for each in functions if re.match("cu[A-Z]", each)} - {"cuInit"}


@pytest.mark.slow
@pytest.mark.parametrize("case", sorted(PROGRAMS.glob("*.cu")), ids=lambda each: each.stem)
def test_in_cpp_with_the_real_library(toolkit, tmp_path, device, case):
    lines = case.read_text().splitlines()
    kind, name = lines[0][3:].partition(":")[0], re.search(r"-l(\w+)", lines[2])[1]
    try:
        library = next(each.locate() for each in files(f"nvidia-{name}") if each.name.startswith(f"lib{name}.so"))
    except PackageNotFoundError:
        pytest.skip("needs the group `libraries`")
    for fixed in False, True:
        flags = [
            "-g",
            *["-DFIXED"] * fixed,
            f"-I{library.parents[1]}/include",
            f"-Xlinker={library},-rpath={library.parent}",
        ]
        program = toolkit.build(f"{case.stem}{fixed}", case, *flags, runtime="static" if fixed else "shared")
        report = run_faultcuda(tmp_path, device, "sweep", "--", program).report
        found = errors(report)
        assert report["tests"][0]["trials"]
        assert {each["kind"] for each in found} == (set() if fixed else {kind})
        assert all(
            any("// BUG" in lines[int(x["site"].rpartition(":")[2]) - 1] for x in each["cause"]) for each in found
        )
