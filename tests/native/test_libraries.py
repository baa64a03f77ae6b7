"""The shim in front of a library, as on a GPU: however it is linked, and what counts as inside it."""

import subprocess
from pathlib import Path

import pytest
from children import run_faultcuda

SOURCE = Path(__file__).with_name("fake_library.c")


@pytest.fixture
def program(cc, tmp_path):
    def program(*flags, is_static=False):
        (tmp_path / "versions").write_text("libcublas.so.13 { global: cublas*; local: *; };")
        form = ["-c"] if is_static else ["-shared", "-Wl,-soname,libcublas.so.13,--version-script,versions"]
        name = "cublas.o" if is_static else "libcublas.so.13"
        for arguments in ["-DLIBRARY", "-fPIC", *form, "-o", name], ["-DPROGRAM", "-g", *flags, name, "-o", "program"]:
            cc("-O2", SOURCE, *arguments, "-ldl", "-Wl,-rpath,$ORIGIN")
        return tmp_path / "program"

    return program


@pytest.mark.parametrize("flags", ["-Wl,-z,lazy", "-Wl,-z,now,-z,relro", "-fno-plt", "-no-pie -fno-pie", "-pg"])
def test_every_way_to_a_function_leads_through_the_shim(program, command, tmp_path, flags):
    built = program(*flags.split())
    done = command([built], "cublasSetStream=invalid_value,times=always", cwd=tmp_path)
    writable = int(subprocess.check_output([built], cwd=tmp_path).split()[-1])
    assert done.statuses == [0, 7, 7, 7, 1, 42, 4, writable]
    assert len(done.run.fired) == 3  # The library's call of its own function is not the program's.


def test_an_explicit_fault_reaches_inside_and_what_the_library_keeps_is_no_leak(program, command, tmp_path):
    done = command([program()], "malloc=oom,nth=2", cwd=tmp_path, whole_stacks=True)
    assert (done.statuses[0], done.run.survivors) == (3, [])
    assert done.run.fired[0].call.is_inside_library
    assert [(each.call.function, each.call.error) for each in done.run.real_errors[:1]] == [
        ("cublasCreate", "alloc_failed")
    ]


def sites(done):
    return {each["function"]: each["verdict"] for each in done.report["coverage"]["sites"]}


def test_only_a_full_sweep_fails_the_calls_inside(program, tmp_path):
    usual, full = (
        run_faultcuda(tmp_path, "gpu", "sweep", depth, "--", program()) for depth in ("--depth=sites", "--depth=full")
    )
    assert sites(usual).keys() == {"cublasCreate", "cublasSetStream", "cublasSgemm", "cublasDestroy"}
    assert sites(full).keys() - sites(usual).keys() == {"cuInit", "cuMemAlloc", "cuMemFree"}
    assert {each["owner"] for each in full.report["findings"] if each["function"] == "cuInit"} == {"libcublas.so.13"}


def test_a_static_copy_is_named_and_is_not_covered(program, tmp_path):
    (tmp_path / "libcublas.so.13").symlink_to(program().with_name("libcublas.so.13").rename(tmp_path / "other.so"))
    done = run_faultcuda(tmp_path, "gpu", "sweep", "--", program(is_static=True))
    assert "cuBLAS is linked statically into program" in done.stderr
    assert (sites(done)["cublasCreate"], "cuMemAlloc" in sites(done)) == ("untried", False)
