"""NVIDIA's own runtime, linked statically or CUDA 12's, is redirected to the simulator."""

import os
import platform
import re
import subprocess
from pathlib import Path
from shutil import which

import pytest
from children import run_python

import faultcuda
from faultcuda._catalog.signatures.__main__ import fetch
from faultcuda._catalog.signatures.sources import SOURCES
from faultcuda._sim.c.stripped import entry_points, redirect

PROGRAMS = Path(__file__).with_name("programs")
EXAMPLES = Path(__file__).parents[2] / "examples"
LINKS = {
    "plain": [],
    "no-pie": ["-no-pie"],
    "profiled": ["-pg"],
    "profiled-no-pie": ["-pg", "-no-pie", "-Wl,-z,noseparate-code"],
    "collected": ["-Wl,--gc-sections,-z,now"],
    "sanitized": ["-fsanitize=address"],
    **{
        f"{linker}{pie}": [f"-fuse-ld={linker}", pie]
        for linker in ("gold", "lld", "mold")
        if which(f"ld.{linker}")
        for pie in ("-pie", "-no-pie")
    },
}


def link(toolkit, target, *arguments):
    command = ["c++", *arguments, "-lcudart_static", "-o", target]
    subprocess.run(command, env=os.environ | toolkit.variables, check=True)
    return target


@pytest.fixture(scope="module")
def parts(toolkit, tmp_path_factory):
    """The arguments that link parts.c, and the library that it is to open."""
    folder = tmp_path_factory.mktemp("parts")
    part = toolkit.build("part.o", "-c", "-Xcompiler=-fPIC", "-DPART=part", "part.cu")
    for name in "own", "linked", "opened":
        subprocess.run(["objcopy", f"--redefine-sym=part={name}", part, folder / f"{name}.o"], check=True)
    linked, opened = (
        link(toolkit, folder / f"{name}.so", "-shared", folder / f"{name}.o") for name in ("linked", "opened")
    )
    return [toolkit.build("parts.o", "-c", "parts.c"), folder / "own.o", linked], opened


def test_a_program_and_its_libraries_each_have_a_copy(toolkit, parts, cli, tmp_path):
    inputs, opened = parts
    done = cli("run", link(toolkit, tmp_path / "parts", *inputs), opened)
    assert (done.status, done.stdout, done.report["tests"][0]["notes"]) == (0, "41 42 43 44\n", []), done.stderr


@pytest.mark.slow
def test_however_the_program_is_linked(toolkit, parts, cli, tmp_path):
    inputs, opened = parts
    for name, flags in LINKS.items():
        link(toolkit, tmp_path / name, *flags, *inputs)
    script = f"for name; do echo $name $(./$name {opened}); done"
    done = cli("run", "sh", "-c", script, "sh", *LINKS, on="sim")
    assert done.stdout.splitlines() == [f"{name} 41 42 43 44" for name in LINKS], done.stderr
    assert (tmp_path / "gmon.out").exists()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86-64's instructions")
@pytest.mark.parametrize("major", [12, 13])
def test_the_functions_of_a_stripped_runtime_are_found_where_its_symbols_were(toolkit, tmp_path, major):
    folder = fetch(SOURCES[1].wheels[12][0]).with_name("lib") if major == 12 else tmp_path
    source = 'int cudaFree(void *), puts(const char *); int f(void) { return puts("cudaMalloc") + cudaFree(0); }'
    (tmp_path / "own.c").write_text(source)
    library = link(toolkit, tmp_path / "own.so", "-shared", "-fPIC", "-xc", tmp_path / "own.c", f"-L{folder}")
    symbols = re.findall(r"(\w+) [tT] (cuda[A-Z]\w+)$", subprocess.check_output(["nm", library], text=True), re.M)
    subprocess.run(["strip", library], check=True)
    found = entry_points(library)
    assert found.items() <= {name: int(address, 16) for address, name in symbols}.items()
    assert (len(found) > 390, "cudaGetDeviceProperties_v2" in found) == (True, major == 12)


def test_a_stripped_binary_with_kernels_is_not_redirected(parts, tmp_path):
    subprocess.run(["strip", parts[1], "-o", tmp_path / "stripped.so"], check=True)
    assert not redirect(tmp_path / "stripped.so")


def test_an_extension_that_python_opens(parts, tmp_path):
    script = "import ctypes, faultcuda\nwith faultcuda.inject(copy='invalid_value', nth=2):\n"
    script += f"    print(*map(ctypes.CDLL({str(parts[1])!r}).opened, [1, 2, 3]))"
    done = run_python(tmp_path, "sim", "-c", script)
    assert (done.status, done.stdout) == (0, "41 -1 -1\n"), done.stderr


@pytest.mark.slow
def test_one_that_came_before_faultcuda_is_not_said_to_be_stripped(toolkit, tmp_path):
    (tmp_path / "late.cpp").write_text('extern "C" { int cudaFree(void *); int call() { return cudaFree(0); } }')
    late = link(toolkit, tmp_path / "late.so", "-shared", "-fPIC", tmp_path / "late.cpp")
    (tmp_path / "early.py").write_text(f"import ctypes\nlibrary = ctypes.CDLL({str(late)!r})")
    (tmp_path / "test_early.py").write_text("import early\ndef test_it(): assert not early.library.call()")
    script = "import early, pytest; pytest.main(['-p', 'faultcuda', '--faultcuda-sweep', 'test_early.py'])"
    done = run_python(tmp_path, "sim", "-c", script)
    assert ("late.so has a statically linked" in done.stdout, "loaded before" in done.stdout) == (True, True)


@pytest.mark.parametrize("emulated", [False, True], ids=["this machine", "aarch64"])
def test_a_jump_fits_a_short_function_and_spares_its_neighbour(emulated, tmp_path):
    compiler, *emulator = (
        ("aarch64-linux-gnu-gcc", "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu") if emulated else ["cc"]
    )
    if not all(map(which, [compiler, *emulator[:1]])):
        pytest.skip("needs aarch64-linux-gnu-gcc and qemu-aarch64")
    sources = Path(faultcuda.__file__).parent / "_intercept" / "native" / "csrc"
    subprocess.run([compiler, f"-I{sources}", sources / "jumps.c", PROGRAMS / "jumps.c"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([*emulator, "./a.out"], cwd=tmp_path, text=True, timeout=60)
    assert printed.splitlines() == ["1 2 3", "1 2 3", "100 2 200"]


def test_a_projects_own_mock_of_the_runtime_is_left_alone(cli, tmp_path):
    (tmp_path / "mock.c").write_text(
        "#include <dlfcn.h>\nint cudaMalloc(void) { return dlopen(0, RTLD_NOW) ? 77 : 1; }\n"
        "int main(void) { return cudaMalloc(); }"
    )
    subprocess.run(["cc", "mock.c", "-ldl"], cwd=tmp_path, check=True)
    assert cli("run", "./a.out", on="sim").status == 77


@pytest.mark.slow
def test_a_sweep_gives_the_same_as_with_the_shared_runtime(toolkit, cli):
    unit = toolkit.build("gather.o", "-c", "-g", "--default-stream=per-thread", EXAMPLES / "cpp" / "leaky_gather.cu")

    def sweep(runtime):
        report = cli("sweep", toolkit.build(f"gather-{runtime}", unit, runtime=runtime), on="sim").report
        findings = [(each["kind"], each["severity"], each["site"], each["message"]) for each in report["findings"]]
        return findings, report["tests"][0]["trials"], report["tests"][0]["calls"]

    static = sweep("static")
    assert static[0]
    assert static == sweep("shared")


@pytest.mark.parametrize("runtime", ["libcudart_static.a", pytest.param("libcudart.so.12", marks=pytest.mark.slow)])
def test_cuda_12_has_its_own_forms_and_structs(runtime, toolkit, cli, tmp_path):
    headers = fetch(SOURCES[1].wheels[12][0])
    libraries = headers.with_name("lib")
    flags = ["-g", "-w", f"-I{headers}", f"-I{toolkit.include}", f"-Wl,-rpath,{libraries}"]
    subprocess.run(["cc", *flags, PROGRAMS / "cuda12.c", libraries / runtime, "-lstdc++"], cwd=tmp_path, check=True)
    assert cli("run", "./a.out", on="sim").stdout == "12 9.0 1980000 132 3 7\n"
    done = cli("run", "./a.out", options=["--inject=cudaMemPrefetchAsync=invalid_value"], on="sim")
    (leak,) = done.report["findings"]
    assert (leak["kind"], Path(leak["site"]).name) == ("leak", "cuda12.c:14")
