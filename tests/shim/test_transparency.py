"""With no fault, a program cannot tell that the shim is there."""

import ctypes
import gc
import pickle
import weakref
from inspect import signature

import numpy as np
import pytest
from children import run_python
from cuda.bindings import driver as cu
from cuda.bindings import runtime as rt

from faultcuda import inject
from faultcuda._catalog import bindings
from faultcuda._intercept.python import installed


def wrapped(name):
    return getattr(rt if name.startswith("cuda") else cu, name)


def outcome(function, *args, **keywords):
    try:
        return function(*args, **keywords)
    except Exception as error:
        return type(error), str(error)


def test_every_function_is_wrapped_and_keeps_its_name_text_and_signature():
    for name, bare in bindings.functions().items():
        function = wrapped(name)
        assert function is not bare
        assert (function.__name__, function.__doc__, signature(function)) == (name, bare.__doc__, signature(bare))
    assert pickle.loads(pickle.dumps(rt.cudaMalloc)) is rt.cudaMalloc


@pytest.mark.parametrize("spec", ["launch=oom,nth=1000", "any=oom,nth=100000"])
def test_every_function_refuses_wrong_arguments_as_the_bare_one_does(watch, spec):
    with inject(spec):
        for name, bare in bindings.functions().items():
            count, real = len(signature(bare).parameters), installed().device.function(name)
            for args in [(0,) * (count + 1), *([(), (object(),) * count] if count else [])]:
                expected = outcome(real, *args)
                assert isinstance(expected[0], type), name
                assert outcome(wrapped(name), *args) == expected, name
            assert outcome(wrapped(name), nonsense=1) == outcome(bare, nonsense=1), name
    assert watch.live() == []


@pytest.mark.parametrize("wrong", ["8", -1, None, [8]])
def test_a_wrong_size_raises_although_a_fault_is_due(watch, wrong):
    expected = outcome(installed().device.function("cudaMalloc"), wrong)
    with inject(malloc="oom"):
        assert outcome(rt.cudaMalloc, wrong) == expected
        assert rt.cudaMalloc(8) == (2, None)


def test_keyword_arguments_are_tracked_and_failed(watch):
    with inject(malloc="oom", min_size=100):
        status, pointer = rt.cudaMallocManaged(flags=1, size=64)
        assert rt.cudaMalloc(size=100) == (2, None)
    assert [(status, each.handle, each.size) for each in watch.live()] == [(0, pointer, 64)]
    assert (rt.cudaFree(devPtr=pointer), watch.live()) == ((0,), [])


def test_results_have_the_bindings_types(watch):
    with inject(create="oom", nth=3, times=2):
        results = [rt.cudaStreamCreate(), cu.cuStreamCreate(0), rt.cudaStreamCreate(), cu.cuStreamCreate(0)]
    assert [tuple(map(type, each)) for each in results] == [
        (rt.cudaError_t, rt.cudaStream_t),
        (cu.CUresult, cu.CUstream),
        (rt.cudaError_t, type(None)),
        (cu.CUresult, type(None)),
    ]
    assert (cu.cuStreamDestroy(results[0][1]), rt.cudaStreamDestroy(results[1][1]), watch.live()) == ((0,), (0,), [])


@pytest.mark.parametrize("spell", [int, float, cu.CUdeviceptr, np.uint64, np.int64])
def test_any_spelling_of_a_pointer_releases_it(watch, spell):
    assert (cu.cuMemFree(spell(int(cu.cuMemAlloc(np.int32(8))[1]))), watch.live()) == ((0,), [])


@pytest.mark.parametrize("make", [np.ones, bytearray, bytes, lambda size: (ctypes.c_char * size)()])
def test_a_buffer_is_known_by_its_address(watch, make):
    buffer = make(4096)
    assert rt.cudaHostRegister(buffer, 4096, 0) == (0,)
    assert [each.handle for each in watch.live()] == [np.frombuffer(buffer, "u1").ctypes.data]
    assert (rt.cudaHostUnregister(buffer), watch.live()) == ((0,), [])


@pytest.mark.parametrize("spec", ["launch=oom", "malloc=oom", "malloc=oom,at=work", "any=illegal_address"])
def test_no_frame_is_kept_alive(watch, spec):
    class Owner:
        pass

    def work():
        owner = Owner()
        rt.cudaFree(rt.cudaMalloc(8)[1] or 0)
        return weakref.ref(owner)

    gc.disable()
    try:
        with inject(spec):
            assert [work()(), work()()] == [None, None]
    finally:
        gc.enable()


def test_names_that_were_imported_before_the_shim_are_reached(tmp_path, device):
    script = """if True:
        from cuda.bindings.runtime import cudaMalloc, cudaMalloc as alias
        table = {"allocate": cudaMalloc}
        class Holder:
            allocate = staticmethod(cudaMalloc)

        from faultcuda import inject
        with inject(malloc="oom", times=5):
            from cuda.bindings.runtime import cudaMalloc as later
            ways = cudaMalloc, alias, table["allocate"], Holder().allocate, later, later
            print(*(int(each(8)[0]) for each in ways))
    """
    done = run_python(tmp_path, device, "-c", script)
    assert (done.status, done.stdout) == (0, "2 2 2 2 2 0\n"), done.stderr
