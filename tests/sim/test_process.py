"""The simulator among threads, forks, the garbage collector and the interpreter's exit."""

import ctypes
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from calls import ok
from simulated import H2D, kernel, launch, on_host, read, rt, run_program

from faultcuda._isolation import own_fork

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def succeeds_in_a_fork(function):
    if pid := own_fork():
        return os.waitpid(pid, 0)[1] == 0
    try:
        os._exit(not function())
    finally:
        os._exit(2)


def test_a_fork_has_memory_of_its_own():
    pointers = [ok(rt.cudaMalloc(8)), ok(rt.cudaMalloc(1 << 30)), ok(rt.cudaMallocHost(8))]
    for pointer in pointers:
        ok(rt.cudaMemset(pointer, 1, 4))
    rt.cudaSetDevice(99)

    def overwrite():
        inherited = rt.cudaGetLastError()[0] == 101 and all(read(pointer) == b"\1" * 4 for pointer in pointers)
        return inherited and not any(rt.cudaMemcpy(pointer, b"mine", 4, H2D)[0] for pointer in pointers)

    assert succeeds_in_a_fork(overwrite)
    assert [read(pointer) for pointer in pointers] == [b"\1" * 4] * 3


def test_a_fork_does_not_wait_for_threads_that_it_lacks():
    pointer, gate = ok(rt.cudaMalloc(4)), threading.Event()
    on_host(0, lambda _: gate.wait(10))
    ok(rt.cudaMemsetAsync(pointer, 2, 4, 0))

    def churn():
        while not gate.wait(0.0001):
            rt.cudaMalloc(8)

    with ThreadPoolExecutor() as pool:
        others = [pool.submit(churn), pool.submit(rt.cudaDeviceSynchronize)]
        try:
            assert all(succeeds_in_a_fork(lambda: read(pointer) == b"\2" * 4) for _ in range(3))
        finally:
            gate.set()
    assert others[1].result() == (0,)


def test_many_threads_keep_their_streams_in_order():
    function, free = kernel(), rt.cudaMemGetInfo()[1]

    def work(value):
        stream, pointer, seen = ok(rt.cudaStreamCreate()), ok(rt.cudaMallocManaged(4, 1)), []
        for step in range(10):
            ok(launch(function, pointer, value + step, stream=stream))
            on_host(stream, lambda _: seen.append(ctypes.c_int.from_address(pointer).value))
            ok(rt.cudaFreeAsync(ok(rt.cudaMallocAsync(8, stream)), stream))
        ok(rt.cudaStreamSynchronize(stream))
        return seen == list(range(value, value + 10))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(0, 800, 100)))
    assert rt.cudaMemGetInfo()[1] == free
    assert gc.isenabled()


def test_the_collector_does_not_free_what_a_running_kernel_uses():
    statuses = []

    class Owner:
        def __init__(self):
            self.pointer, self.cycle = ok(rt.cudaMalloc(4)), self

        def __del__(self):
            statuses.append(rt.cudaFree(self.pointer)[0])

    function, thresholds = kernel(), gc.get_threshold()
    gc.set_threshold(1)
    try:
        for _ in range(20):
            kept = Owner()
            Owner()
            ok(launch(function, kept.pointer))
    finally:
        gc.set_threshold(*thresholds)
    del kept
    gc.collect()
    assert statuses == [0] * 40
    ok(rt.cudaDeviceSynchronize())


def test_a_thread_keeps_its_state_until_its_locals_have_died():
    local, seen = threading.local(), []

    class Owner:
        def __del__(self):
            seen.append(rt.cudaGetLastError()[0])

    def work():
        rt.cudaSetDevice(99)
        local.owner = Owner()

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert seen == [101]


def test_calls_work_to_the_very_end_of_the_interpreter():
    """The owner dies after every module has been cleared, and makes each stand-in only then."""
    output = run_program("""
        import os, threading, time
        import faultcuda._intercept.python  # which keeps the simulator's modules from being cleared
        from faultcuda._sim import stand_in

        class Owner:
            def __init__(self):
                self.stream, self.pointer = ok(rt.cudaStreamCreate()), ok(rt.cudaMalloc(8))
                self.tools = stand_in, rt.bare, os.write

            def __del__(self):
                stand_in, bare, write = self.tools
                calls = {"cudaStreamSynchronize": self.stream, "cudaStreamDestroy": self.stream}
                calls |= {"cudaFree": self.pointer, "cudaGetDeviceProperties": 0, "cudaFreeHost": b"x"}
                for name, argument in calls.items():
                    write(1, b"%d " % stand_in(name, bare[name])(argument)[0])

        sys.owner = Owner()
        on_host(sys.owner.stream, lambda _: time.sleep(100))
        arguments = kernel(), ok(rt.cudaMalloc(8))
        stream = ok(rt.cudaStreamCreateWithFlags(1))
        threading.Thread(target=lambda: [launch(*arguments, stream=stream) for _ in range(10**6)], daemon=True).start()
        time.sleep(0.1)
    """)
    assert output == "0 0 0 0 1 "


def test_starting_needs_no_numpy_and_no_thread():
    program = """
        import os
        ok(rt.cudaFree(ok(rt.cudaMalloc(8))))
        print("numpy" in sys.modules, *os.listdir("/proc/self/task"))
    """
    imported, *threads = run_program(program).split()
    assert (imported, len(threads)) == ("False", 1)


def test_a_fork_goes_on_with_a_kernel_that_waits():
    flag = ok(rt.cudaMallocManaged(4, 1))
    word = ctypes.c_int.from_address(flag)
    word.value = 0
    ok(launch(kernel(b"latch"), flag))

    def release():
        word.value = 1
        return rt.cudaDeviceSynchronize() == (0,) and word.value == 7

    assert succeeds_in_a_fork(release)
    assert rt.cudaStreamQuery(0) == (600,)
    assert release()


def test_the_interpreter_can_be_compiled_after_nvrtc_has_overwritten_a_space(tmp_path):
    """Python has only one b" ", and NVRTC's usual idiom for an empty log writes a zero to it."""
    program = f"""
        import numpy
        image, sys.pycache_prefix = ptx(), {str(tmp_path)!r}
        ctypes.memset(b" " * 1, 0, 1)
        kernel(image=image)
        from faultcuda._sim.ptx.instructions.table import DECODERS
        print("s64" in DECODERS["setp"])
    """
    assert run_program(program) == "True\n"
