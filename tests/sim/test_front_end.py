"""The stand-ins take and return what the bindings do."""

import ctypes
import inspect
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from calls import ok
from simulated import D2H, H2D, cu, kernel, read, rt

from faultcuda import _sim
from faultcuda._catalog import bindings
from faultcuda._errors import Unmodelled, UsageError
from faultcuda._sim.cuda12_forms import modelled_function
from faultcuda._sim.python import NEED_NO_DEVICE, with_types_of_bindings
from faultcuda._sim.table import MODELLED as TABLE
from faultcuda._sim.table import perform

SIGNATURES = {
    name: with_types_of_bindings(bindings.prototype(name))
    for name, bare in (cu.bare | rt.bare).items()
    if name.startswith("cu") and not isinstance(bare, type) and name not in {*NEED_NO_DEVICE, "cuGetProcAddress"}
}
MODELLED = sorted(name for name, signature in SIGNATURES.items() if modelled_function(signature))


def api_of(name):
    return rt if name.startswith("cuda") else cu


@pytest.mark.parametrize(
    ("name", "arguments", "keywords"),
    [
        ("cudaMalloc", (-1,), {}),
        ("cudaMalloc", (1 << 64,), {}),
        ("cudaMalloc", (None,), {}),
        ("cudaMalloc", ("8",), {}),
        ("cudaMalloc", (), {}),
        ("cudaMalloc", (8, 8), {}),
        ("cudaMalloc", (8,), {"size": 8}),
        ("cudaMalloc", (), {"bytes": 8}),
        ("cudaFree", ("a",), {}),
        ("cudaFree", (-1,), {}),
        ("cudaFree", (np.zeros((4, 4))[:, 0],), {}),
        ("cudaSetDevice", (1 << 31,), {}),
        ("cudaStreamQuery", ([1],), {}),
        ("cudaStreamQuery", (-1,), {}),
        ("cudaMemcpy", (0, 0, 0, None), {}),
        ("cudaLaunchHostFunc", (0, print, 0), {}),
        ("cudaGraphAddEmptyNode", (0, [1], 1), {}),
        ("cudaGraphAddEmptyNode", (0, [rt.cudaGraphNode_t(1)], 2), {}),
        ("cudaMalloc3D", (None,), {}),
        ("cuMemsetD8", (0, 256, 1), {}),
        ("cuModuleGetFunction", (0, "text"), {}),
        ("cuLaunchKernel", (0, 1, 1, 1, 1, 1, 1, 0, 0, [1], 0), {}),
        ("cuLaunchKernel", (0, 1, 1, 1, 1, 1, 1, 0, 0, ((1,), ()), 0), {}),
        ("cuLaunchKernel", (0, 1, 1, 1, 1, 1, 1, 0, 0, 0, None), {}),
        ("cuLaunchKernelEx", (3, 0, 0, 0), {}),
    ],
)
def test_a_wrong_argument_raises_what_the_binding_raises(name, arguments, keywords):
    with pytest.raises((TypeError, OverflowError, ValueError, RuntimeError)) as expected:
        api_of(name).bare[name](*arguments, **keywords)
    with pytest.raises(expected.type):
        getattr(api_of(name), name)(*arguments, **keywords)


def test_keywords_and_defaults():
    pointer = ok(rt.cudaMalloc(size=np.int32(8)))
    ok(rt.cudaMemcpy(pointer, kind=H2D, count=4, src=b"abcd"))
    assert read(pointer) == b"abcd"
    assert rt.cudaGraphGetNodes(ok(rt.cudaGraphCreate(flags=0))) == (0, [], 0)


@pytest.mark.parametrize(
    "target", [bytearray(4), np.zeros(2, np.int16), (ctypes.c_char * 4)(), ctypes.c_int(), memoryview(bytearray(4))]
)
def test_a_buffer_stands_for_its_address(target):
    pointer = ok(rt.cudaMalloc(4))
    ok(rt.cudaMemcpy(np.uint64(pointer), b"abcd", 4, H2D))
    ok(rt.cudaMemcpy(target, cu.CUdeviceptr(pointer), 4, D2H))
    assert bytes(target) == b"abcd"


def test_results_have_the_types_of_the_bindings():
    assert [type(each) for each in rt.cudaStreamCreate()] == [rt.cudaError_t, rt.cudaStream_t]
    assert [type(each) for each in cu.cuMemAlloc(8)] == [cu.CUresult, cu.CUdeviceptr]
    assert type(ok(rt.cudaMalloc(8))) is int
    assert type(ok(cu.cuDeviceGet(0))) is cu.CUdevice
    assert ok(rt.cudaStreamIsCapturing(None)) is rt.cudaStreamCaptureStatus(0)
    assert ok(rt.cudaGetDeviceProperties(0)).name.startswith(b"faultcuda simulator")
    assert cu.cuMemAllocPitch(0, 0, 0) == (cu.CUresult.CUDA_ERROR_INVALID_VALUE, None, None)


def test_what_is_not_modelled_says_so():
    with pytest.raises(Unmodelled, match="cudaIpcGetMemHandle"):
        rt.cudaIpcGetMemHandle(0)


@pytest.mark.parametrize("text", [b"0000:01:00.0", b"0:1:0", b"01:00.0"])
def test_a_bus_id_may_have_any_of_its_documented_forms(text):
    assert rt.cudaDeviceGetByPCIBusId(text) == (0, 0)


def test_what_needs_no_device_works():
    assert rt.cudaGetErrorString(rt.cudaError_t(2)) == (0, b"out of memory")
    assert cu.cuGetErrorName(cu.CUresult(2)) == (0, b"CUDA_ERROR_OUT_OF_MEMORY")
    assert rt.make_cudaExtent(1, 2, 3).depth == 3


def test_each_implementation_takes_its_bindings_arguments():
    assert len(MODELLED) > 400
    for name in MODELLED:
        signature = SIGNATURES[name]
        inspect.signature(modelled_function(signature).implementation).bind("call", *signature.inputs)


def world():
    """Numbers that mean something: one handle of each kind, and memory."""
    graph = ok(rt.cudaGraphCreate(0))
    made = [rt.cudaStreamCreate(), rt.cudaEventCreate(), rt.cudaMalloc(4096), rt.cudaGraphInstantiate(graph, 0)]
    made += [rt.cudaGraphAddEmptyNode(graph, None, 0), rt.cudaDeviceGetDefaultMemPool(0), cu.cuCtxGetCurrent()]
    return [graph, kernel(), *map(ok, made)]


# These would call a number as a function, wait for ever, or write a file.
UNSAFE_TO_GUESS = ("HostFunc", "PotentialBlockSize", "Callback", "UserObjectCreate", "WaitValue", "DotPrint")


@pytest.mark.parametrize("seed", range(3))
def test_any_arguments_give_a_status_and_the_documented_outputs(seed):
    random = Random(seed)
    for name in MODELLED:
        if any(part in name for part in UNSAFE_TO_GUESS):
            continue
        _sim.start(memory=1 << 26)
        numbers, arguments = [*world(), 0, 0, 1, 2, 8, 1000], []
        for parameter in SIGNATURES[name].inputs:
            kind = (cu.bare | rt.bare).get(parameter.base)
            if parameter.is_list:
                arguments.append([])
            elif kind and not hasattr(kind, "__int__"):
                arguments.append(kind())
            elif parameter.base == "char":
                arguments.append(b"put")
            elif parameter.name.startswith(("num", "count")) and [] in arguments:
                arguments.append(0)
            else:
                narrow = parameter.base.startswith(("int", "unsigned")) or parameter.base == "CUdevice"
                arguments.append(random.choice([0, 1, 2, 8] if narrow else [int(each) for each in numbers]))
        result = getattr(api_of(name), name)(*arguments)
        assert len(result) == 1 + len(SIGNATURES[name].outputs), name
        assert not result[0] or set(result[1:]) <= {None}, name


def test_the_launches_that_only_c_has():
    pointer, one = ok(rt.cudaMalloc(8)), SimpleNamespace(x=1, y=1, z=1)
    values = np.array([pointer, 5], np.uint64)
    table = np.array([values.ctypes.data, values.ctypes.data + 8], np.uint64)
    config = SimpleNamespace(gridDim=one, blockDim=one, dynamicSmemBytes=0, stream=0, numAttrs=0)
    for name, arguments in {
        "cudaLaunchKernel": (int(kernel()), one, one, table.ctypes.data, 0, 0),
        "cudaLaunchCooperativeKernel": (int(kernel()), one, one, table.ctypes.data, 0, 0),
        "cudaLaunchKernelExC": (config, int(kernel()), table.ctypes.data),
    }.items():
        values[1] += np.uint64(1)
        assert perform(TABLE[name], arguments) == (0, None)
        assert read(pointer)[0] == values[1]
    assert perform(TABLE["cudaLaunchKernel"], (0, one, one, 0, 0, 0))[0] == rt.cudaGetLastError()[0] == 98


@pytest.mark.parametrize("settings", [{"memory": 0}, {"devices": 0}, {"devices": 1000}, {"capability": (90, 10)}])
def test_impossible_hardware_is_refused(settings):
    with pytest.raises(UsageError):
        _sim.start(**settings)
