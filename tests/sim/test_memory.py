"""What the simulator promises about memory beyond what a GPU does."""

import ctypes
import mmap
import resource

import numpy as np
import pytest
from calls import ok
from hypothesis import given
from hypothesis import strategies as st
from seeds import seeded
from simulated import ANY, D2D, D2H, H2D, H2H, cu, kernel, launch, read, rt

from faultcuda import _sim
from faultcuda._errors import Unmodelled
from faultcuda._sim.model.memory import DEVICE_ADDRESSES, HOST_MEMORY, AddressSpace

GIB = 1 << 30


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


def test_a_huge_allocation_costs_only_what_is_touched():
    before = resident_bytes()
    pointer = ok(rt.cudaMalloc(100 * GIB))
    ok(rt.cudaMemset(pointer, 0, 100 * GIB))
    ok(rt.cudaMemcpy(pointer + 99 * GIB, b"abcd", 4, H2D))
    assert read(pointer + 99 * GIB - 1, 6) == b"\0abcd\0"
    assert resident_bytes() - before < 16 << 20
    assert rt.cudaMalloc(100 * GIB)[0] == 2


def test_filling_more_than_the_host_has_is_refused():
    _sim.start(memory=2 * HOST_MEMORY)
    with pytest.raises(Unmodelled, match="sim-memory"):
        rt.cudaMemset(ok(rt.cudaMalloc(HOST_MEMORY)), 1, HOST_MEMORY)


@pytest.mark.parametrize(
    "allocate",
    [rt.cudaMalloc, rt.cudaMallocHost, lambda size: rt.cudaMallocManaged(size, 1), lambda n: rt.cudaMallocAsync(n, 0)],
)
def test_fresh_memory_is_not_zero_and_its_address_is_new(allocate):
    first = ok(allocate(5000))
    assert 0 not in read(first, 5000)
    assert 0 in (rt.cudaFree(first)[0], rt.cudaFreeHost(first)[0])
    _sim.start()
    assert abs(ok(allocate(5000)) - first) >= 5000


def test_the_size_of_memory_can_be_set():
    _sim.start(memory=1 << 20)
    pointer = ok(rt.cudaMalloc(900_000))
    assert rt.cudaMalloc(900_000)[0] == 2
    ok(rt.cudaFree(pointer))
    ok(rt.cudaMalloc(900_000))
    assert rt.cudaMemGetInfo()[2] == 1 << 20


def test_addresses_wrap_around_live_blocks(monkeypatch):
    monkeypatch.setattr(AddressSpace, "_next", DEVICE_ADDRESSES.start)
    monkeypatch.setattr(AddressSpace, "_wrapped", False)
    _sim.start(memory=1 << 44)
    kept = ok(rt.cudaMalloc(GIB))
    for _ in range(20):
        pointer = ok(rt.cudaMalloc(1 << 43))
        assert pointer >= kept + GIB
        ok(rt.cudaFree(pointer))


def test_a_bad_host_address_fails_the_copy():
    pointer = ok(rt.cudaMalloc(4096))
    read_only = np.frombuffer(mmap.mmap(-1, 4096, prot=mmap.PROT_READ), np.uint8)
    for address in 8, 1 << 46, (1 << 64) - 8:
        assert rt.cudaMemcpy(pointer, address, 8, H2D)[0] == rt.cudaMemcpy(address, pointer, 8, D2H)[0] == 1
        assert cu.cuModuleLoadData(address)[0] == 1
        assert cu.cuLaunchKernel(kernel(), 1, 1, 1, 1, 1, 1, 0, 0, address, 0)[0] == 1
    assert rt.cudaMemcpy(read_only.ctypes.data, pointer, 8, D2H)[0] == 1
    assert rt.cudaMemcpy(read_only.ctypes.data, read_only.ctypes.data, 1 << 60, H2H)[0] == 1
    assert rt.cudaHostRegister(read_only.ctypes.data, 4096, 0)[0] == 1
    ok(rt.cudaDeviceSynchronize())


def test_a_copy_stays_inside_a_buffer():
    pointer, whole = ok(rt.cudaMalloc(64)), np.zeros(64, np.uint8)
    assert rt.cudaMemcpy(whole[:8], pointer, 9, D2H)[0] == 1
    assert rt.cudaMemcpy2D(whole[:8], 8, pointer, 8, 1, 2, D2H)[0] == 1
    assert not whole.any()


def test_a_kernel_cannot_reach_pageable_memory():
    host = np.zeros(1, np.int32)
    ok(launch(kernel(), host.ctypes.data))
    assert (rt.cudaDeviceSynchronize()[0], host[0]) == (700, 0)


def test_a_kernel_cannot_write_to_memory_registered_read_only():
    host = np.frombuffer(mmap.mmap(-1, 4096, prot=mmap.PROT_READ), np.uint8)
    ok(rt.cudaHostRegister(host, 4096, 8))
    assert rt.cudaMemset(host, 1, 8)[0] == 1
    ok(launch(kernel(), host.ctypes.data))
    assert rt.cudaDeviceSynchronize()[0] == 700


def test_the_host_and_kernels_share_managed_memory():
    pointer = ok(rt.cudaMallocManaged(8, 1))
    ok(launch(kernel(), pointer, 9, threads=2))
    assert list((ctypes.c_int * 2).from_address(pointer)) == [9, 9]


def test_the_heap_of_kernels_has_a_limit():
    pointer = ok(rt.cudaMalloc(4))
    for size, fits in (6 << 20, 1), (6 << 20, 1), (9 << 20, 0):
        ok(launch(kernel(b"heap"), pointer, size))
        assert read(pointer)[0] == fits


SPANS = st.tuples(st.integers(0, 70), st.integers(0, 70), st.integers(0, 20), st.integers(1, 24), st.integers(0, 4))


@seeded(max_examples=60)
@given(st.lists(SPANS, max_size=6))
def test_copies_and_memsets_agree_with_numpy(spans):
    source, target = ok(rt.cudaMalloc(64)), ok(rt.cudaMalloc(64))
    data, expected = np.arange(64, dtype=np.uint8), np.zeros(64, np.uint8)
    ok(rt.cudaMemcpy(source, data, 64, ANY))
    ok(rt.cudaMemset(target, 0, 64))
    for to, start, width, pitch, height in spans:
        offsets = (np.arange(height)[:, None] * pitch + np.arange(width)).ravel()
        fits = not offsets.size or max(to, start) + offsets.max() < 64
        (status,) = rt.cudaMemcpy2D(target + to, pitch, source + start, pitch, width, height, D2D)
        assert (status == 0) == (fits and (width <= pitch or not height))
        if status == 0:
            expected[to + offsets] = data[start + offsets]
        if rt.cudaMemset(target + start, to, width)[0] == 0:
            expected[start : start + width] = to
    assert read(target, 64) == expected.tobytes()
