import cupy
import pytest

from faultcuda import inject

MIB = 1 << 20
kept, own_pool = [], cupy.cuda.MemoryPool()


def total():
    return int((cupy.arange(4) * 2).sum())


def test_warms_the_pool():
    assert total() == 12


@inject(malloc="oom", times="always")
def test_failed_allocation():
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        total()


def test_after_the_allocation():
    assert total() == 12


@inject(launch="no_kernel_image", kernel="cupy_multiply*")
def test_rejected_launch(faultcuda):
    with pytest.raises(cupy.cuda.driver.CUDADriverError, match="NO_BINARY_FOR_GPU"):
        total()
    assert faultcuda.fired[0].site.function == "total"


def test_after_the_launch():
    assert total() == 12


@inject(cudaMalloc="oom")
def test_one_failure_of_cuda_is_retried():
    assert total() == 12


@inject(malloc="oom", nth=2)
def test_an_array_that_the_pool_could_serve():
    cupy.empty(4)
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(4)
    assert total() == 12


@inject(memory_limit="64MiB")
def test_budget():
    first = cupy.empty(40 * MIB, "u1")
    assert cupy.cuda.runtime.memGetInfo() == (24 * MIB, 64 * MIB)
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty_like(first)


@pytest.mark.parametrize("holder", [kept.append, len], ids=["leak", "clean"])
@inject(malloc="oom", nth=2)
def test_a_pool_of_the_user_s(holder):
    with cupy.cuda.using_allocator((own_pool if holder == kept.append else cupy.cuda.MemoryPool()).malloc):
        holder(first := cupy.empty(MIB, "u2"))
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
            cupy.empty_like(first)


@inject(launch="no_kernel_image")
def test_leak():
    kept.append(cupy.empty(MIB))
    with pytest.raises(cupy.cuda.driver.CUDADriverError):
        kept[-1].fill(1)
