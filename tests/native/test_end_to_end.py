"""Both shims together, through pytest and the command line. The fake driver plays the GPU."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from children import replay, run_faultcuda, run_pytest

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
PRELUDE = """\
import ctypes, pytest
from faultcuda import inject
native = ctypes.CDLL({path!r})
from cuda.bindings import driver as cu

def check(status):
    if status:
        raise RuntimeError(status)
"""


@pytest.fixture(scope="module")
def extension(built):
    flags = ["-g", "-shared", "-fPIC", "-L.", "-lcuda"]
    subprocess.run(["c++", HERE / "extension.cpp", *flags, "-o", "extension.so"], cwd=built, check=True)
    return str(built / "extension.so")


@pytest.fixture
def suite(fake, extension, tmp_path):
    def suite(source, *arguments, **variables):
        (tmp_path / "test_it.py").write_text(PRELUDE.format(path=extension) + dedent(source))
        return run_pytest(tmp_path, "gpu", *arguments, **variables)

    return suite


def test_the_two_shims_act_as_one(suite):
    child = suite("""
        @inject(malloc="oom", nth=3, times=2)
        def test_a_call_is_counted_once(faultcuda):
            ours, theirs = cu.cuMemAlloc(8)[1], native.allocate(8)
            assert (cu.cuMemAlloc(8)[0], native.allocate(8), len(faultcuda.live)) == (2, -2, 2)
            assert (native.release(int(ours)), cu.cuMemFree(theirs), native.clean()) == (0, (0,), 0)
            assert [each.function for each in faultcuda.calls].count("cuMemAlloc") == 5
            assert [each.site.module for each in faultcuda.fired] == ["test_it", "extension.so"]

        def test_an_address_that_comes_back_through_the_other_shim(faultcuda):
            cu.cuMemFree(first := cu.cuMemAlloc(8)[1])
            assert native.allocate(8) == int(first) and cu.cuMemFree(first) == (0,)

        @pytest.mark.parametrize("first", [native.synchronize, lambda: cu.cuCtxSynchronize()[0]])
        def test_a_sticky_error(first):
            with inject(sync="illegal_address"):
                assert first() == 700
            assert (cu.cuMemAlloc(8)[0], native.allocate(8)) == (700, -700)

        def test_a_sticky_error_from_a_launch():
            with inject(launch="illegal_address"):
                check(cu.cuLaunchKernel(0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)[0])
            assert native.synchronize() == 700

        @pytest.mark.parametrize("place", ["allocate", "extension", "extension.so:allocate", "extension.cpp"])
        def test_onward(place):
            with inject(malloc="oom", at=place, times="onward"):
                assert (native.allocate(8), cu.cuMemAlloc(8)[0]) == (-2, 2)

        @inject(memory_limit=100)
        def test_a_budget():
            ours, theirs = cu.cuMemAlloc(30)[1], native.allocate(60)
            assert (cu.cuMemGetInfo(), cu.cuMemAlloc(11)[0], native.allocate(11)) == ((0, 10, 100), 2, -2)
            cu.cuMemFree(ours), native.release(theirs)

        @inject(destroy="unloading")
        def test_a_refused_release_is_no_leak():
            assert (cu.cuMemFree(native.allocate(8)), native.release(int(cu.cuMemAlloc(8)[1]))) == ((4,), 4)

        def test_nothing_reaches_the_next_test():
            assert (native.clean(), ctypes.CDLL("libcuda.so.1").fake_live()) == (0, 0)

        @pytest.fixture(scope="module")
        def workspace():
            return native.allocate(8)

        def test_a_wider_fixture_is_no_leak(faultcuda, workspace):
            pass

        def test_leak_of_each(faultcuda):
            cu.cuMemAlloc(1), native.allocate(2)
    """)
    assert "1 failed, 13 passed" in child.stdout
    assert {each["message"][:6] for each in child.test("test_leak_of_each")["findings"]} == {"1 byte", "2 byte"}


def test_a_pool_is_emptied_while_faults_are_armed(suite, tmp_path):
    (tmp_path / "conftest.py").write_text(
        dedent("""
        import ctypes, sys
        from faultcuda.plugin import hookimpl

        @hookimpl
        def faultcuda_empty_pools():
            module = sys.modules["test_it"]
            while module.blocks:
                module.check(module.native.release(module.blocks.pop()))
        """)
    )
    child = suite("""
        blocks = []

        @inject(destroy="unknown", times="always")
        def test_it():
            blocks.append(native.allocate(8))
            assert native.release(native.allocate(8)) == 999
    """)
    assert (child.status, child.report["findings"]) == (0, []), child.stdout


def test_a_sweep_finds_an_extension_s_bugs(suite, tmp_path):
    source = """
        @pytest.mark.parametrize("name", ["clean", "leaks", "aborts", "hangs"])
        def test_it(name):
            check(getattr(native, name)())
    """
    child = suite(source, "--faultcuda-sweep", "--faultcuda-timeout=2")
    kinds = [child.kinds()[f"test_it.py::test_it[{name}]"] for name in ("clean", "leaks", "aborts", "hangs")]
    assert kinds == [set(), {"leak"}, {"crash"}, {"hang"}], child.stdout
    leak, crash, hang = (child.test(f"[{name}]")["findings"][0] for name in ("leaks", "aborts", "hangs"))
    assert "extension.cpp:" in leak["site"]
    assert (crash["function"], crash["cause"][0]["function"]) == ("cuStreamDestroy", "CheckedStream::reset()")
    assert all(name in hang["details"] for name in ("in hangs", "in test_it"))
    assert "leak: 64 bytes" in replay(tmp_path, "gpu", leak).stdout


def test_exit_reaches_an_extension_s_static_destructor(suite):
    child = suite("""
        @inject(exit="unloading")
        def test_it():
            check(native.aborts_at_exit())
    """)
    (crash,) = child.report["findings"]
    assert (crash["kind"], crash["function"]) == ("crash", "cuStreamDestroy")


def test_cuda_that_was_loaded_first_is_a_note_with_the_cure(suite, tmp_path):
    (tmp_path / "early.py").write_text("import ctypes; ctypes.CDLL('libcuda.so.1')")
    source = """
        @inject(malloc="oom")
        def test_it():
            assert cu.cuMemAlloc(8)[0] == 2
    """
    child = suite(source, "-p", "early", "-q")
    assert child.status == 0
    assert "CUDA was loaded before faultcuda" in child.stdout

    with (tmp_path / "test_it.py").open("a") as file:
        file.write('    with inject(malloc="oom"):\n        assert native.allocate(8) == -2\n')
    command = [sys.executable, "-m", "pytest", "-p", "early", "-p", "faultcuda"]
    cured = run_faultcuda(tmp_path, "gpu", "run", "--", *command)
    assert (cured.status, "loaded before" in cured.stdout) == (0, False), cured.stdout + cured.stderr


def test_a_sweep_sees_native_calls_though_a_warning_filter_has_loaded_cuda(suite, tmp_path):
    (tmp_path / "early.py").write_text("import ctypes; ctypes.CDLL('libcuda.so.1')\nclass Early(Warning): pass")
    child = suite("def test_it(): check(native.leaks())", "--faultcuda-sweep", "-Werror", "-Wignore::early.Early")
    assert "CUDA was loaded before faultcuda" in child.stdout
    assert child.kinds() == {"test_it.py::test_it": {"leak"}}, child.stdout


def test_a_python_command_s_calls_are_counted_once_and_show_its_lines(fake, extension, tmp_path):
    (tmp_path / "script.py").write_text(
        dedent(f"""
        import ctypes
        native = ctypes.CDLL({extension!r})
        def work():
            return native.leaks()
        print(work())
        from cuda.bindings import driver
        driver.cuMemFree(driver.cuMemAlloc(8)[1])
        """)
    )
    spec = "--inject=launch=no_kernel_image,at=script.py:work"
    child = run_faultcuda(tmp_path, "gpu", "run", spec, "--", sys.executable, "script.py")
    assert (child.stdout, child.report["tests"][0]["calls"]) == ("209\n", 4), child.stderr
    assert [each["kind"] for each in child.report["findings"]] == ["leak"]


def test_exit_reaches_the_native_calls_of_a_script_s_destructors(fake, extension, tmp_path):
    script = f"""if True:
        import ctypes
        class Owner:
            def __del__(self, clean=ctypes.CDLL({extension!r}).clean):
                assert not clean(), "it is unloading"
        Owner()
        owner = Owner()
    """
    child = run_faultcuda(tmp_path, "gpu", "run", "--inject=exit=unloading", "--", sys.executable, "-c", script)
    assert [(each["kind"], each["count"]) for each in child.report["findings"]] == [("destructor-raised", 1)]


def test_a_full_disk_is_a_message_with_the_cure(fake, tmp_path):
    child = run_faultcuda(tmp_path, "gpu", "run", "--", "sh", "-c", f"ulimit -f 1; {fake}/scenarios allocations")
    assert (child.status, child.stdout) == (2, "0 0 0 0 ")
    assert "Free some space" in child.stderr
    assert "Traceback" not in child.stderr


@pytest.mark.parametrize(
    ("name", "status", "kinds"), [("throwing_destructor", 1, {"crash", "swallowed"}), ("unchecked", 0, {"unnoticed"})]
)
def test_a_sweep_of_a_program(fake, tmp_path, name, status, kinds):
    child = run_faultcuda(tmp_path, "gpu", "sweep", "--", fake / "scenarios", name)
    assert (child.status, {each["kind"] for each in child.report["findings"]}) == (status, kinds), child.stderr


def test_a_program_s_crash_and_hang_show_native_stacks(fake, tmp_path):
    options = ["--inject=exit=unloading", "--timeout=1", "--", fake / "scenarios"]
    crash, hang = (run_faultcuda(tmp_path, "gpu", "run", *options, name) for name in ("throwing_destructor", "hangs"))
    assert crash.report["findings"][0]["cause"][0]["function"] == "Stream::reset()"
    assert "Thread waiter" in hang.report["findings"][0]["details"]


def test_a_program_that_never_calls_cuda_is_told_so(fake, tmp_path):
    child = run_faultcuda(tmp_path, "gpu", "run", "--", fake / "scenarios", "nothing")
    assert "no CUDA call" in child.stderr


def test_a_shared_runtime_s_last_error_does_not_reach_the_next_test(suite, cc):
    source = """
        int cuMemAlloc_v2(void **, unsigned long), last;
        int cudaMalloc(void) { void *memory; return last = cuMemAlloc_v2(&memory, 8); }
        int cudaGetLastError(void) { int was = last; last = 0; return was; }
    """
    cc("-shared", "-fPIC", "-Wl,-soname,libcudart.so.13", "-o", "libcudart.so.13", source=source)
    child = suite("""
        runtime = ctypes.CDLL("./libcudart.so.13")

        @inject(malloc="oom")
        def test_first():
            assert runtime.cudaMalloc() == 2

        def test_next():
            assert runtime.cudaGetLastError() == 0
    """)
    assert "2 passed" in child.stdout
