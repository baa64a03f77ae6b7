"""Correct code, for PyTorch's other allocators and settings."""

import pytest
import torch

from faultcuda import inject

torch.set_num_threads(2)
LARGE = torch.ones(512, 512).exp() @ torch.ones(512, 512)


@pytest.fixture(scope="module")
def graph():
    values, graph = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values += 1
    return graph


def test_product():
    values = torch.ones(4, 4, device="cuda")
    assert (values @ values).sum().item() == 64


def test_threads():
    torch.set_num_threads(3)
    assert (LARGE @ LARGE.cos()).cuda().shape == (512, 512)


@inject(malloc="oom")
def test_a_fallback_beside_a_graph(graph):
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(8, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        test_product()
