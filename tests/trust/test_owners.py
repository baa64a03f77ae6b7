"""Whose bug: what lies wholly in a dependency is a warning, and what it hands to the project is the project's."""

import json
import sys
from textwrap import dedent

import numpy as np
import pytest

from faultcuda._judging import Project
from faultcuda._records import Frame

DEPENDENCY = """
import os, threading
from cuda.bindings import runtime as rt

class Error(Exception): pass

def check(result):
    if result[0]:
        raise Error(result[0].name)
    return result[-1]

def allocate(): return check(rt.cudaMalloc(64))
def free(pointer): rt.cudaFree(pointer)
def wait(): check(rt.cudaDeviceSynchronize())
def try_to_allocate(): return rt.cudaMalloc(64)

members = []

def join():
    assert not members
    members.append(0)

def leave():
    free(allocate())
    members.clear()

def leaks():
    first = allocate()
    second = allocate()
    free(first), free(second)

def frees_twice():
    pointer = allocate()
    try:
        check(rt.cudaMemset(pointer, 0, 64))
    except Error:
        free(pointer)
        raise
    finally:
        free(pointer)

def aborts():
    if rt.cudaDeviceSynchronize()[0]:
        os.abort()

def hangs():
    if rt.cudaDeviceSynchronize()[0]:
        threading.Event().wait()

def hides(): return rt.cudaMemGetInfo()[1] + 0

def swallows():
    try:
        wait()
    except Error:
        return 7
    return 6

def busy():
    rt.cudaGetDevice()
    for _ in 1, 2: rt.cudaMemGetInfo()
    rt.cudaMemGetInfo()

class Recorder:
    def __init__(self): self.pointer, self.is_done = allocate(), False
    def finish(self): self.is_done = free(allocate()) is None
    def close(self):
        free(self.pointer)
        if not self.is_done:
            allocate()

class Stream:
    handle = None
    def __init__(self): self.handle = check(rt.cudaStreamCreate())
    def __del__(self):
        if self.handle:
            check(rt.cudaStreamDestroy(self.handle))
"""
LIBRARY = """
import gpudep

def theirs__leak(): gpudep.leaks()
def theirs__invalid_release(): gpudep.frees_twice()
def theirs__crash(): gpudep.aborts()
def theirs__hang(): gpudep.hangs()
def theirs__wrong_error(): gpudep.hides()
def theirs__swallowed(): return gpudep.swallows()
def theirs__destructor_raised(): gpudep.Stream()

def ours__leak():
    first, second = gpudep.allocate(), gpudep.allocate()
    gpudep.free(first), gpudep.free(second)

def ours__invalid_release():
    pointer = gpudep.allocate()
    try:
        gpudep.free(gpudep.allocate())
    except gpudep.Error:
        gpudep.free(pointer)
        raise
    finally:
        gpudep.free(pointer)

def ours__crash():
    try:
        gpudep.wait()
    except gpudep.Error:
        os.abort()

def ours__hang():
    while True:
        try:
            return gpudep.wait()
        except gpudep.Error:
            time.sleep(0.001)

def ours__wrong_error(): gpudep.free(gpudep.try_to_allocate()[1] + 0)

def ours__swallowed():
    try:
        gpudep.wait()
    except gpudep.Error:
        return 7
"""
TESTS = """
import lib

@pytest.mark.parametrize("name", [name for name in vars(lib) if name.startswith(("theirs", "ours"))])
def test_it(name):
    assert getattr(lib, name)() != 7
"""


def install(project, source=None):
    """Returns the variables under which it is installed."""
    folder = project.root / "env" / "site-packages"
    (information := folder / "gpu_dep-1.2.dist-info").mkdir(parents=True)
    (folder / "gpudep.py").write_text(dedent(DEPENDENCY))
    (information / "METADATA").write_text("Name: gpu-dep\nVersion: 1.2\n")
    (information / "RECORD").write_text("gpudep.py,,\n")
    if source:
        (information / "direct_url.json").write_text(json.dumps({"url": source.as_uri()}))
    return {"PYTHONPATH": str(folder)}


@pytest.fixture(scope="module")
def swept(new_project, device):
    project = new_project().write(lib=LIBRARY, test_it=TESTS)
    return project.sweep(f"--faultcuda-timeout={3 if device == 'gpu' else 0.5}", **install(project))


@pytest.mark.parametrize(
    "name", [line[4:].partition("(")[0] for line in LIBRARY.splitlines() if line.startswith("def")]
)
def test_each_kind_goes_to_its_owner(swept, name):
    whose, _, kind = name.partition("__")
    expected = ("gpu-dep 1.2", "warning") if whose == "theirs" else ("project", "error")
    [finding] = swept.test(f"[{name}]")["findings"]
    assert (finding["kind"], finding["owner"], finding["severity"]) == (kind.replace("_", "-"), *expected)
    assert finding["site"].startswith("lib.py:")
    assert ("gpudep.py" in finding["cause"][0]["site"]) == (whose == "theirs")


def test_a_dependency_s_findings_are_listed_once_under_it(swept):
    [section] = [
        part for part in swept.stdout.split("\n\n") if part.startswith("Warnings in the dependency gpu-dep 1.2")
    ]
    assert len(section.splitlines()) == 1 + 7


def test_what_a_dependency_acquires_while_it_cleans_up_is_its_own(project):
    library = """
        import gpudep

        def record():
            recorder = gpudep.Recorder()
            try:
                recorder.finish()
            finally:
                recorder.close()
    """
    child = project.write(lib=library, test_it="import lib\ndef test_it(): lib.record()").sweep(**install(project))
    assert [(each["kind"], each["owner"]) for each in child.report["findings"]] == [("leak", "gpu-dep 1.2")], (
        child.stdout
    )


def test_a_loop_that_never_ends_is_blamed_at_its_head(swept):
    assert swept.test("[ours__hang]")["findings"][0]["cause"][0]["source"] == "while True:"


@pytest.mark.parametrize("option", ["own=gpudep", "own=GPU_Dep", "only=env/site-packages/gpudep.py", None])
def test_a_package_can_be_the_project(project, option):
    """With no option, it has been installed from a wheel below the root, as tox does."""
    variables = install(project, None if option else project.root / "dist" / "gpu_dep-1.2.whl")
    project.write(test_it="import gpudep\ndef test_it(): gpudep.leaks()")
    child = project.sweep(*[f"--faultcuda-{option}"] * bool(option), **variables)
    [finding] = child.report["findings"]
    assert (child.status, finding["owner"], finding["severity"]) == (1, "project", "error")
    assert "only" in str(option) or "and also gpu-dep" in child.stdout
    assert not option or "--faultcuda-own=" in finding["replay"]


def test_a_sweep_of_nothing_but_a_dependency_fails(project):
    variables = install(project)
    child = project.write(test_it="import gpudep\ndef test_it(): gpudep.leaks()").sweep(
        "--faultcuda-own=.", **variables
    )
    assert (child.status, child.report["findings"][0]["severity"]) == (1, "warning")
    assert "No site of the project was swept" in child.report["failures"][0]


def test_a_misspelt_package_is_refused(project):
    child = project.faultcuda("sweep", "--own=nunpy", "--", "true")
    assert (child.status, "Did you mean numpy" in child.stderr) == (2, True)


@pytest.mark.parametrize(
    ("accept", "status"), [("crash:give_up", 0), (" Crash ", 0), ("crash:other.py", 1), ("leak", 1)]
)
def test_accept_excuses_one_kind_under_one_place(project, accept, status):
    project.write(app="def give_up(): os.abort()\nif rt.cudaDeviceSynchronize()[0]: give_up()")
    child = project.faultcuda("sweep", f"--accept={accept}", "--", sys.executable, "app.py")
    assert (child.status, len(child.report["suppressed"])) == (status, 1 - status), child.stderr


@pytest.mark.parametrize(
    ("path", "function", "module", "owner"),
    [
        ("{root}/cupy/cupylib.py", "load", "cupylib", "project"),
        ("{root}/torch/build/libops.so", "ops::load()", "libops.so", "project"),
        ("/opt/elsewhere/lib.py", "load", "lib", "project"),
        ("{root}/third_party/libtorch_cuda.so", "at::empty()", "libtorch_cuda.so", "libtorch_cuda.so"),
        ("/usr/local/cuda/lib64/libcublas.so.13", "0x218426", "libcublas.so.13", "libcublas.so.13"),
        ("/usr/lib/x86_64-linux-gnu/libmpi.so.40", "MPI_Wait", "libmpi.so.40", "libmpi.so.40"),
        ("{root}/app", "void thrust::detail::free<int>(int*)", "app", "thrust"),
        ("/usr/local/cuda/lib64/libcudart.so.13", "cudaMalloc", "libcudart.so.13", ""),
        (np.__file__, "<module>", "numpy", f"numpy {np.__version__}"),
    ],
)
def test_who_owns_a_file(tmp_path, path, function, module, owner):
    assert Project(tmp_path).owner_of(Frame(path.format(root=tmp_path), 0, function, module)) == owner


def test_a_dependency_s_minor_calls_are_failed_once_for_each_line_and_its_questions_never(project):
    variables = install(project)
    project.write(lib="import gpudep\ndef work(): gpudep.busy()", test_it="import lib\ndef test_it(): lib.work()")
    report = project.sweep(**variables).report
    assert ([site["function"] for site in report["coverage"]["sites"]], report["tests"][0]["trials"]) == (
        ["cudaMemGetInfo"],
        1,
    )


@pytest.mark.parametrize(("place", "severity"), [("test_it", "warning"), ("lib", "error")])
def test_a_dependency_that_cuts_a_teardown_short(project, place, severity):
    """PyTorch's process group stays, if NCCL has failed, and the next one is then refused."""
    group = """
        import gpudep

        def grouped():
            gpudep.join()
            yield
            gpudep.leave()
    """
    tests = "\n        group = pytest.fixture(grouped)\n        def test_it(group): pass"
    if place == "lib":
        project.write(
            lib=group, test_it=f"\n        import lib\n        def grouped(): yield from lib.grouped(){tests}"
        )
    else:
        project.write(test_it=group + tests)
    child = project.sweep("--faultcuda-inject=malloc=oom", **install(project))
    assert [(each["kind"], each["severity"]) for each in child.report["findings"]] == [("unrecovered", severity)]
