"""The programs with which `faultcuda doctor` tries each part. Each fails with its cause as the last line."""

DEVICE = """
import numpy
from faultcuda import inject
from cuda.bindings import runtime
from faultcuda.raii import DeviceBuffer, Module, check, launch
with inject(malloc="oom"):
    assert [int(runtime.cudaMalloc(8)[0]) for _ in range(2)] == [2, 0], "allocations gave other answers"
source = 'extern "C" __global__ void square(int *out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }'
squares = numpy.zeros(8, "int32")
with Module(source) as module, DeviceBuffer(squares.nbytes) as out:
    launch(module.kernel("square"), 1, len(squares), out)
    to_host = runtime.cudaMemcpyKind.cudaMemcpyDeviceToHost
    check(runtime.cudaMemcpy(squares, out.handle, squares.nbytes, to_host), "copy the result")
assert list(squares) == [i * i for i in range(8)], "a kernel gave the wrong result"
"""
NATIVE_SHIM = """
import ctypes
from faultcuda import inject
with inject(cuDeviceGetCount="unknown"):
    driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.byref(ctypes.c_int())
    statuses = [driver.cuInit(0), driver.cuDeviceGetCount(count), driver.cuDeviceGetCount(count)]
assert statuses == [0, 999, 0], f"calls from C gave {statuses}"
"""
PYTEST = """
import os, pytest, tempfile
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    with open("test_doctor.py", "w") as file:
        file.write("from cuda.bindings import runtime\\ndef test_it(): assert not runtime.cudaDeviceSynchronize()[0]")
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", PYTEST_PLUGINS="")
    status = pytest.main(["-pfaultcuda", "-pno:cacheprovider", "-c/dev/null", "--faultcuda-sweep", "test_doctor.py"])
assert not status, f"a sweep of one test ended with status {int(status)}"
"""
CUOBJDUMP = """
import subprocess
from faultcuda._sim.model.cuobjdump import find_program
subprocess.run([find_program(), "--version"], check=True)
"""
