import pytest
import torch

from faultcuda import inject

MIB = 1 << 20
kept = []


def total():
    return (torch.ones(1024, device="cuda") * 2).sum().item()


def test_warms_the_pool():
    assert total() == 2048


@inject(malloc="oom", times="always")
def test_failed_allocation():
    with pytest.raises(torch.OutOfMemoryError):
        total()


def test_after_the_allocation():
    assert total() == 2048


@inject(launch="no_kernel_image", kernel="*elementwise*")
def test_rejected_launch(faultcuda):
    with pytest.raises(RuntimeError, match="no kernel image"):
        total()
    assert faultcuda.fired[0].site.function == "total"


def test_after_the_launch():
    assert total() == 2048


@inject(launch="illegal_address")
def test_sticky_error():
    with pytest.raises(RuntimeError, match="illegal memory access"):
        total()


def test_after_the_sticky_error():
    assert total() == 2048


@inject(cudaMalloc="oom")
def test_one_failure_of_cuda_is_retried():
    assert total() == 2048


def three_tensors():
    first = torch.empty(4, device="cuda")
    second = torch.empty(4, device="cuda")
    return first, second, torch.empty(300, device="cuda")


@pytest.mark.parametrize(
    ("selector", "line"),
    [
        ({}, 1),
        ({"nth": 2}, 2),
        ({"min_size": 1000}, 3),
        ({"at": f"marked_torch.py:{three_tensors.__code__.co_firstlineno + 2}"}, 2),
    ],
)
def test_a_tensor_that_the_pool_could_serve(selector, line):
    stream = torch.cuda.current_stream()
    with inject(malloc="oom", **selector):
        with pytest.raises(torch.OutOfMemoryError, match=r"Tried to allocate 2\.00 MiB") as caught:
            three_tensors()
        assert (total(), torch.cuda.current_stream()) == (2048, stream)
    assert caught.traceback[-1].relline == line


@inject(malloc="oom", nth=2)
def test_it_also_fails_on_the_per_thread_stream():
    with torch.cuda.stream(torch.cuda.ExternalStream(2)), pytest.raises(torch.OutOfMemoryError):
        three_tensors()


@inject(memory_limit="64MiB")
def test_budget():
    first = torch.empty(40 * MIB, dtype=torch.uint8, device="cuda")
    assert torch.cuda.mem_get_info() == (24 * MIB, 64 * MIB)
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty_like(first)
    del first
    torch.empty(60 * MIB, dtype=torch.uint8, device="cuda")


@inject(launch="no_kernel_image", at="test_leak")
def test_leak():
    kept.append(torch.empty(MIB, device="cuda"))
    with pytest.raises(RuntimeError):
        kept[-1].fill_(1)
