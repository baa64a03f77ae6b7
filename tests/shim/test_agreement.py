"""A fault means one thing: the same calls under the same faults leave the same records in both shims."""

import ctypes
from collections import Counter
from contextlib import ExitStack

import pytest
from both_shims import SHIMS, can_call_c_runtime
from calls import PTX, ok, struct
from cuda.bindings import driver as cu
from cuda.bindings import runtime as rt
from hypothesis import HealthCheck, example, given
from hypothesis import strategies as st
from seeds import seeded

from faultcuda import inject
from faultcuda._catalog import FAMILIES, bindings, describe, driver_calls, library_of, unversioned
from faultcuda._faults import MAX_BAD_RELEASES, MAX_FIRINGS, parse_spec
from faultcuda._intercept.python import Watch

pytestmark = pytest.mark.sim


class Program:
    """Takes steps through one shim. A step names a function, and a number from which its arguments are made."""

    def __init__(self, cuda, kernel, memory):
        self.cuda, self.kernel, self.memory = cuda, kernel, memory
        self.handles = {"stream": [ok(cuda.cuStreamCreate(1))]}

    def pick(self, kind, number):
        """Return any handle that there has been, live or not, or else null."""
        handles = self.handles.get(kind, [0])
        return handles[number % len(handles)]

    @property
    def stream(self):
        return self.handles["stream"][0]

    def step(self, name, number):
        function = describe(name)
        status, *outputs = getattr(self.cuda, name)(*ARGUMENTS[name](self, number))
        if function.acquires and not status:
            self.handles.setdefault(function.acquires.name, [0] * (function.family == "malloc")).append(outputs[0])
        return status, [min(each, 1 << 20) for each in outputs] if name.endswith("MemGetInfo") else []


def channel():
    return struct(rt.cudaChannelFormatDesc, x=16, y=16, f=rt.cudaChannelFormatKind(1))


def array(kind, number, **more):
    return struct(
        kind, Width=8, Height=number, Format=cu.CUarray_format([1, 2, 0x20][number % 3]), NumChannels=2, **more
    )


def config(program):
    shape = {f"{part}Dim{axis}": 1 for part in ("grid", "block") for axis in "XYZ"}
    return struct(cu.CUlaunchConfig, hStream=program.stream, **shape)


def release(kind, *rest):
    return lambda p, n: (p.pick(kind, n), *(p.stream for _ in rest))


ARGUMENTS = {
    name: arguments
    for names, arguments in {
        "cudaMalloc cuMemAlloc cudaMallocHost cuMemAllocHost": lambda p, n: (100 * n,),
        "cudaMallocAsync cuMemAllocAsync": lambda p, n: (100 * n + 1, p.stream),
        "cudaMallocPitch": lambda p, n: (100, n),
        "cuMemAllocPitch": lambda p, n: (100, n, 4),
        "cudaMallocArray": lambda p, n: (channel(), 32, n, 0),
        "cudaMalloc3DArray": lambda p, n: (channel(), rt.make_cudaExtent(8, n + 1, n), 0),
        "cudaMallocMipmappedArray": lambda p, n: (channel(), rt.make_cudaExtent(8, n + 1, n), 1, 0),
        "cuArrayCreate": lambda p, n: (array(cu.CUDA_ARRAY_DESCRIPTOR, n),),
        "cuArray3DCreate": lambda p, n: (array(cu.CUDA_ARRAY3D_DESCRIPTOR, n, Depth=n),),
        "cudaEventCreateWithFlags cuEventCreate cudaGraphCreate cuGraphCreate": lambda p, n: (0,),
        "cudaFree cuMemFree": release("memory"),
        "cudaFreeAsync cuMemFreeAsync": release("memory", "stream"),
        "cudaFreeHost cuMemFreeHost": release("pinned_memory"),
        "cudaFreeArray cuArrayDestroy": release("array"),
        "cudaEventDestroy cuEventDestroy": release("event"),
        "cudaGraphDestroy cuGraphDestroy": release("graph"),
        "cuLaunchKernel": lambda p, n: (p.kernel, 1, 1, 1, 1, 1, 1, 0, p.stream, 0, 0),
        "cuLaunchKernelEx": lambda p, n: (config(p), p.kernel, 0, 0),
        "cudaMemset cuMemsetD8": lambda p, n: (p.memory, 0, 100 * n),
        "cudaMemsetAsync cuMemsetD8Async": lambda p, n: (p.memory, 0, 100 * n, p.stream),
        "cudaStreamBeginCapture": lambda p, n: (p.stream, rt.cudaStreamCaptureMode(2)),
        "cuStreamBeginCapture": lambda p, n: (p.stream, cu.CUstreamCaptureMode(2)),
        "cudaStreamEndCapture cuStreamEndCapture cudaStreamSynchronize cuStreamSynchronize": lambda p, n: (p.stream,),
        "cudaStreamQuery cuStreamQuery cudaStreamGetFlags cuStreamGetFlags": lambda p, n: (p.stream,),
        "cudaDeviceSynchronize cuCtxSynchronize cudaMemGetInfo cuMemGetInfo cuDeviceGetCount": lambda p, n: (),
        "cudaGetDevice cuCtxGetDevice cuCtxGetCurrent cudaGetLastError cudaPeekAtLastError": lambda p, n: (),
        "cudaSetDevice": lambda p, n: (0,),
    }.items()
    for name in names.split()
}
ERRORS = ["oom", "unloading", "not_ready", "invalid_configuration", "illegal_address", "capture_unsupported"]
SELECTORS = {
    "nth": st.integers(1, 3),
    "times": st.sampled_from([2, "always", "onward"]),
    "min_size": st.sampled_from([1, 250]),
    "memory_limit": st.sampled_from([0, 300, 1000]),
}


@st.composite
def programs(draw):
    """Steps, among which a spec arms its faults and None disarms the oldest."""
    names = draw(st.lists(st.sampled_from(sorted(ARGUMENTS)), min_size=1, max_size=8))
    # In C alone, a runtime's name also selects the driver calls behind it.
    nameable = [name for name in names if not set(driver_calls(name)) & set(names)]
    twin = draw(st.sampled_from(["", "", ",twin=skipped", ",twin=performed"]))
    specs = st.builds(
        lambda calls, error, more: ",".join(f"{key}={value}" for key, value in {calls: error, **more}.items()) + twin,
        st.sampled_from([*nameable, *(describe(name).family or "any" for name in names), *FAMILIES]),
        st.sampled_from(ERRORS),
        st.fixed_dictionaries({}, optional=SELECTORS),
    )
    calls = st.tuples(st.sampled_from(names), st.integers(0, 4))
    step = st.integers(0, 9).flatmap(lambda kind: specs if kind == 8 else st.none() if kind == 9 else calls)
    return [draw(specs), *draw(st.lists(step, min_size=8, max_size=30))]


def records(cuda, shim, kernel, steps):
    python = SHIMS["python"]
    with ExitStack() as cleanup:
        program = Program(cuda, kernel, ok(python.cuMemAlloc(1000)))
        cleanup.callback(python.cuMemFree, program.memory)
        cleanup.callback(cuda.cuStreamDestroy, program.stream)
        watch, scopes, answers = Watch(shim), [], []
        watch.engage()
        try:
            for step in steps:
                if isinstance(step, str):
                    scopes.append(cleanup.enter_context(ExitStack()))
                    watch.arm_until(scopes[-1], parse_spec(step).faults)
                elif step:
                    answers.append(program.step(*step))
                elif scopes:
                    scopes.pop(0).close()
        finally:
            for scope in scopes:
                scope.close()
            run = watch.close()
        for each in run.survivors:
            getattr(cuda, RELEASERS[each.resource])(each.handle)
    return {
        "answers": answers,
        "fired": [(each.fault, *facts(each.call), each.call.error, each.call.kernel) for each in run.fired],
        "reached": sum((Counter({facts(each.call)[:2]: each.count}) for each in run.reached), Counter()),
        "survivors": Counter(map(facts, run.survivors)),
        "bad releases": [each.call.function for each in run.bad_releases],
        "open captures": [each.function for each in run.open_captures],
    }


RELEASERS = {
    "memory": "cuMemFree",
    "pinned_memory": "cuMemFreeHost",
    "array": "cuArrayDestroy",
    "mipmapped_array": "cuMipmappedArrayDestroy",
    "event": "cuEventDestroy",
    "graph": "cuGraphDestroy",
}


def facts(call):
    return call.function, call.family, call.resource, call.size


@pytest.fixture
def compare(watch):
    """Return the records of a program, once both shims have given the same."""
    if not can_call_c_runtime():
        pytest.skip("needs cuda-bindings 13")
    ok(SHIMS["c"].cudaSetDevice(0))  # The runtime starts inside its first call.
    module = ok(cu.cuModuleLoadData(PTX))
    kernel = int(ok(cu.cuModuleGetFunction(module, b"idle")))

    def compare(steps):
        through_python, through_c = (records(cuda, watch.shim, kernel, steps) for cuda in SHIMS.values())
        assert through_python == through_c
        return through_c

    yield compare
    cu.cuModuleUnload(module)


@seeded(max_examples=200, suppress_health_check=list(HealthCheck))
@given(programs())
@example(["launch=illegal_address", ("cuLaunchKernel", 0), "copy=assert", ("cuMemsetD8Async", 1), ("cudaFree", 0)])
@example(["malloc=oom,nth=9", "malloc=unknown", None, "malloc=not_found", ("cudaMalloc", 1)])
@example(["sync=illegal_address", ("cuCtxSynchronize", 0), ("cudaMalloc", 0), ("cudaMalloc", 1)])
@example(["memory_limit=300", ("cuMemAlloc", 1), None, "memory_limit=0", ("cudaFree", 1), ("cuMemAlloc", 1)])
def test_any_program(compare, steps):
    compare(steps)


@pytest.mark.parametrize("name", [name for name in ARGUMENTS if describe(name).family == "malloc"])
def test_every_allocation_is_on_the_budget(compare, name):
    assert compare(["memory_limit=40", (name, 2)])["answers"] == [(2, [])]
    assert compare(["memory_limit=4000", (name, 2)])["answers"] == [(0, [])]


@pytest.mark.parametrize(("name", "status"), [("cuCtxGetDevice", 2), ("cudaGetDevice", 2), ("cudaGetLastError", 0)])
def test_any_is_every_call_that_can_fail(compare, name, status):
    assert compare(["any=oom", (name, 0)])["answers"] == [(status, [])]


def test_onward_spreads_from_a_function_to_its_family(compare):
    steps = ["cudaMallocPitch=oom,times=onward", ("cudaMalloc", 1), ("cudaMallocPitch", 1), ("cudaMalloc", 1)]
    assert [status for status, _ in compare([*steps, ("cuEventCreate", 0)])["answers"]] == [0, 2, 2, 0]


@pytest.mark.parametrize(
    ("twin", "status", "survivors"), [("", 2, 0), (",twin=skipped", 0, 0), (",twin=performed", 2, 1)]
)
def test_a_twin_is_one_half_of_a_failure(compare, twin, status, survivors):
    seen = compare([f"malloc=oom{twin}", ("cudaMalloc", 1), ("cudaGetLastError", 0)])
    assert (seen["answers"], seen["survivors"].total()) == ([(status, []), (status, [])], survivors)


def test_the_caps_on_what_is_recorded(compare):
    firings = compare(["malloc=oom,times=always", *[("cuMemAlloc", 1)] * (MAX_FIRINGS + 1)])["fired"]
    bad_releases = compare([("cuEventCreate", 0), *[("cuEventDestroy", 0)] * (MAX_BAD_RELEASES + 2)])["bad releases"]
    assert (len(firings), len(bad_releases)) == (MAX_FIRINGS, MAX_BAD_RELEASES)


def test_c_records_and_can_fail_by_name_every_function_that_can_fail(compare, watch):
    names = [name for name in bindings.functions() if describe(name).can_fail]
    statuses = {}
    for name in names:
        function = getattr(ctypes.CDLL(library_of(name).file_names[0]), bindings.prototype(name).symbol)
        with inject(f"{name}=unknown"):
            statuses[name] = function(*[ctypes.c_uint64(0)] * 16)
    assert {name for name, status in statuses.items() if status != 999} == set()
    assert {each.function for each in watch.calls()} >= {
        unversioned(bindings.prototype(name).symbol) for name in statuses
    }
