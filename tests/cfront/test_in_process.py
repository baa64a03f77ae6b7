"""cuda.core and native extensions, which share a process and a device with cuda-python."""

import ctypes
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from children import errors, run_pytest
from cuda.bindings import driver, runtime

from faultcuda import inject

pytestmark = pytest.mark.slow

core = pytest.importorskip("cuda.core")
EXAMPLES = Path(__file__).parents[2] / "examples"
START = """
    import ctypes, os, sys
    from cuda.core import Device
    from cuda.bindings import runtime
    device = Device()
    device.set_current()
    stream = device.create_stream()
"""


@pytest.fixture
def script(tmp_path):
    def script(text, name="script.py"):
        (tmp_path / name).write_text(dedent(START) + dedent(text))
        return name

    return script


@pytest.fixture(scope="module")
def stream():
    (device := core.Device()).set_current()
    device.allocate(1, stream=device.default_stream).close()
    return device.create_stream()


def test_the_example_passes(device):
    # Before 1.3, cuda.core destroys the graph of a failed capture, which CUDA has destroyed already.
    only = ["-k", "not True"] if core.__version__.startswith(("0.", "1.0.", "1.1.", "1.2.")) else []
    done = run_pytest(EXAMPLES, device, "cuda_core", "--faultcuda-fail-under=100", *only)
    # When a capture is abandoned, cuda.core's GraphBuilder.close ends it and drops the graph.
    found = {(each["kind"], each["owner"].split()[0], each["fault"].split("=")[0]) for each in done.report["findings"]}
    assert (done.status, found - {("leak", "cuda-core", "cuStreamGetCaptureInfo")}) == (0, set()), done.stdout
    assert sum(each["trials"] for each in done.report["tests"]) > 20


def test_both_reach_one_device_and_each_call_counts_once(stream, faultcuda):
    buffer = stream.device.allocate(4, stream=stream)
    value = ctypes.c_uint32()
    assert not driver.cuMemsetD32Async(buffer.handle, 7, 1, stream.handle)[0]
    stream.sync()
    assert not runtime.cudaMemcpy(ctypes.addressof(value), int(buffer.handle), 4, runtime.cudaMemcpyKind(2))[0]
    buffer.close()
    families = sorted(call.family for call in faultcuda.calls if call.family)
    assert (value.value, families) == (7, ["copy", "copy", "destroy", "malloc", "sync"])


def test_a_fault_counts_the_calls_of_both(stream):
    with inject(malloc="oom", nth=2):
        status, pointer = runtime.cudaMalloc(8)
        with pytest.raises(Exception, match="OUT_OF_MEMORY"):
            stream.device.allocate(8, stream=stream)
    assert (status, runtime.cudaFree(pointer)[0]) == (0, 0)


def test_a_destructor_may_call_cuda_while_an_exception_is_on_its_way(stream):
    with pytest.raises(ZeroDivisionError):
        [stream.device.create_event(), stream.device.allocate(8, stream=stream), 1 / 0]


def test_a_script_is_swept(script, cli):
    name = script("""
        kept = []
        def grow():
            _, pointer = runtime.cudaMalloc(64)
            kept.append(device.allocate(8, stream=stream))
            runtime.cudaFree(pointer)
        grow()
    """)
    done = cli("sweep", sys.executable, name, options=["--inject=cuMemAllocFromPoolAsync=oom"])
    (finding,) = done.report["findings"]
    assert (finding["kind"], finding["site"], finding["cause"][0]["site"]) == ("leak", "script.py:12", "script.py:11")


def test_owners_that_last_until_exit_are_released_quietly(script, cli):
    done = cli("run", sys.executable, script("buffer, event = device.allocate(8, stream=stream), stream.record()"))
    assert (done.status, done.report["findings"], done.report["tests"][0]["notes"]) == (0, [], []), done.stderr


def test_an_extension_is_swept_under_pytest(script, library, tmp_path, device):
    name = script(
        f"""
        def test_square():
            square()
        def square(result=ctypes.c_int()):
            if ctypes.CDLL({str(library)!r}).square(5, ctypes.byref(result)):
                raise RuntimeError
            assert result.value % 100 == 25
        """,
        "test_extension.py",
    )
    done = run_pytest(tmp_path, device, name, "--faultcuda-sweep")
    found = [(each["kind"], Path(each["site"]).name) for each in errors(done)]
    assert found == [("leak", "library.cu:10")], done.stdout


def test_an_unmodelled_call_is_named_and_is_no_finding(script, tmp_path):
    name = script(
        """
        def test_ipc():
            assert ctypes.CDLL("libcuda.so.1").cuIpcGetMemHandle(ctypes.create_string_buffer(64), None) == 801
        """,
        "test_ipc.py",
    )
    done = run_pytest(tmp_path, "sim", name, "--faultcuda-sweep")
    assert (done.report["findings"], "does not model cuIpcGetMemHandle" in done.test("test_ipc")["notes"][0]) == (
        [],
        True,
    )


def test_a_framework_is_told_that_there_is_no_gpu(toolkit, script, cli, tmp_path):
    (tmp_path / "probe.c").write_text(
        "int cudaGetDeviceCount(int *); int count() { int n, s = cudaGetDeviceCount(&n); return s ? -s : n; }"
    )
    for name in "libc10_cuda.so", "libmine.so":
        toolkit.build(name, "-shared", "-Xcompiler=-fPIC", tmp_path / "probe.c")
    name = script(f"print([ctypes.CDLL(f'{toolkit.folder}/lib{{name}}.so').count() for name in ('c10_cuda', 'mine')])")
    assert cli("run", sys.executable, name, on="sim").stdout == "[-100, 1]\n"


def test_cuda_core_leaks_and_late_owners_under_pytest(script, tmp_path, device):
    name = script(
        """
        import faultcuda
        pending = []
        def stage():
            pending.append(device.allocate(8, stream=stream))
            stream.sync()
            device.create_event()
            pending.pop()
        @faultcuda.sweep
        def test_leak():
            stage()
        @faultcuda.inject(exit="unloading")
        def test_exit():
            pending.append(device.create_event())
        """,
        "test_core.py",
    )
    done = run_pytest(tmp_path, device, name)
    assert done.kinds() == {f"{name}::test_leak": {"leak"}, f"{name}::test_exit": set()}, done.stdout
    assert done.test("test_exit")["fired"]


@pytest.mark.parametrize(("word", "expected"), [("strict", {"crash"}), ("quiet", set())])
def test_a_trial_that_an_extension_aborts_is_a_finding(toolkit, tmp_path, device, word, expected):
    extension = toolkit.build("releases.so", "-g", "-shared", "-Xcompiler=-fPIC", "releases.cu")
    test = f"import ctypes\ndef test_it():\n    assert not ctypes.CDLL({str(extension)!r}).{word}()\n"
    (tmp_path / "test_it.py").write_text(test)
    done = run_pytest(tmp_path, device, "--faultcuda-sweep")
    assert done.only_kinds() == expected, done.stdout
    assert {each["verdict"] for each in done.report["coverage"]["sites"]} <= {"survived", "failed"}
