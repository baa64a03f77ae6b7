"""Several devices, other compute capabilities, and the images that they load."""

import inspect
import struct

import numpy as np
import pytest
from calls import ok
from cuda.bindings import driver, nvrtc
from hypothesis import given
from hypothesis import strategies as st
from seeds import seeded
from simulated import compiled, cu, kernel, launch, ptx, read, rt

from faultcuda import _sim
from faultcuda._catalog import bindings
from faultcuda._errors import Unmodelled
from faultcuda._sim.model import images

BARE_GET_CUBIN = inspect.unwrap(nvrtc.nvrtcGetCUBIN)


@pytest.fixture
def pointer_on_second_device():
    _sim.start(devices=2)
    ok(rt.cudaSetDevice(1))
    pointer = ok(rt.cudaMalloc(8))
    ok(rt.cudaSetDevice(0))
    return pointer


def test_a_peer_is_out_of_reach_and_a_fault_stays_on_its_device(pointer_on_second_device):
    ok(launch(kernel(), pointer_on_second_device))
    assert rt.cudaDeviceSynchronize()[0] == 700
    assert "device 1" in _sim.faults()[0]
    ok(rt.cudaSetDevice(1))
    ok(rt.cudaFree(pointer_on_second_device))


def test_peer_access(pointer_on_second_device):
    assert (ok(rt.cudaGetDeviceCount()), ok(rt.cudaDeviceCanAccessPeer(0, 1))) == (2, 1)
    assert [rt.cudaDeviceEnablePeerAccess(1, 0)[0] for _ in range(2)] == [0, 704]
    ok(launch(kernel(), pointer_on_second_device))
    assert [rt.cudaDeviceDisablePeerAccess(1)[0] for _ in range(2)] == [0, 705]
    ok(rt.cudaMemcpyPeer(here := ok(rt.cudaMalloc(8)), 0, pointer_on_second_device, 1, 4))
    assert read(here)[0] == 7
    assert ok(rt.cudaPointerGetAttributes(pointer_on_second_device)).device == 1


def test_a_kernel_and_an_event_belong_to_one_device(pointer_on_second_device):
    function, event = kernel(), ok(rt.cudaEventCreate())
    ok(rt.cudaSetDevice(1))
    assert launch(function, pointer_on_second_device)[0] == rt.cudaEventRecord(event, 0)[0] == 400


def test_a_library_runs_on_every_device(pointer_on_second_device):
    library = ok(cu.cuLibraryLoadData(ptx(), None, None, 0, None, None, 0))
    function, here = int(ok(cu.cuLibraryGetKernel(library, b"put"))), ok(rt.cudaMalloc(8))
    for device, pointer in enumerate((here, pointer_on_second_device)):
        ok(rt.cudaSetDevice(device))
        ok(launch(function, pointer, device))
        assert read(pointer)[0] == device


def runs(image):
    pointer = ok(rt.cudaMalloc(4))
    ok(launch(kernel(image=image), pointer))
    return read(pointer)[0] == 7


def test_a_cubin_runs_where_its_architecture_does():
    cubin = compiled("sm_80", _sim.recording_ptx(BARE_GET_CUBIN))
    for capability in (7, 5), (9, 0):
        _sim.start(capability=capability)
        ok(rt.cudaFree(0))
        assert cu.cuModuleLoadData(cubin)[0] == 209
    _sim.start(capability=(8, 6))
    assert runs(cubin)
    assert runs(np.frombuffer(cubin, np.uint8).ctypes.data)
    assert ok(rt.cudaGetDeviceProperties(0)).maxThreadsPerMultiProcessor == 1536


def test_a_cubin_from_elsewhere_runs_only_if_it_has_line_information(monkeypatch):
    plain, *informative = (compiled("sm_90", None, *options) for options in ([], ["-lineinfo"], ["-G"]))
    monkeypatch.setattr(images, "_sources", {})
    assert all(map(runs, informative))
    with pytest.raises(Unmodelled, match="-lineinfo"):
        kernel(image=plain + b"unlike any that was loaded before")


def fat_binary(text, architecture, flags=0):
    entry = struct.pack("<H2xIQ12xI8xQ16x", 1, 64, len(text), architecture, flags) + text
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry


def test_fat_binaries():
    assert runs(fat_binary(ptx(), 75))
    assert cu.cuModuleLoadFatBinary(fat_binary(ptx(), 100))[0] == 209
    compressed = fat_binary(b"squeezed" * 8, 75, flags=0x8000)
    with pytest.raises(Unmodelled, match="PTX"):
        cu.cuModuleLoadFatBinary(compressed)
    _sim.remember(compressed, ptx())
    assert runs(compressed)


@seeded(max_examples=150)
@given(st.sampled_from([b"\x7fELF", b"\x50\xed\x55\xba", b".version 7.0\n", b"/*", b""]), st.binary(max_size=200))
def test_a_damaged_image_gets_a_status(start, rest):
    ok(rt.cudaFree(0))
    assert cu.cuModuleLoadData(start + rest + b"\0")[0] in (200, 209, 218)


def test_detaching_the_current_context_destroys_it():
    ok(cu.cuInit(0))
    context = ok(cu.cuCtxCreate(*[None] * (bindings.major_version() >= 13), 0, 0))
    ok(cu.cuCtxPopCurrent())
    assert cu.cuCtxDetach(context)[0] == driver.CUresult.CUDA_ERROR_INVALID_CONTEXT
    ok(cu.cuCtxPushCurrent(context))
    assert (cu.cuCtxDetach(context)[0], cu.cuCtxGetApiVersion(context)[0] != 0) == (0, True)
