"""Tests as a user of PyTorch would write them. They know nothing of faultcuda."""

import torch


def test_arithmetic():
    values = torch.arange(8).cuda()
    assert (values * 2).sum().item() == 56


def test_training_step():
    torch.manual_seed(0)
    model = torch.nn.Linear(8, 1).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, foreach=False)
    inputs = torch.ones(4, 8, device="cuda")
    before = model(inputs).square().mean()
    before.backward()
    optimizer.step()
    assert model(inputs).square().mean().item() < before.item()


def test_streams_and_events():
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        values = torch.ones(8).pin_memory().to("cuda", non_blocking=True) + 1
    torch.cuda.current_stream().wait_event(stream.record_event())
    assert values.sum().item() == 16


def test_graph():
    values, graph = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values += 1
    graph.replay()
    assert values.sum().item() == 8
