"""What PyTorch computes on the device is what it computes on the CPU."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from faultcuda import inject

MODELS = {
    "perceptron": lambda: nn.Sequential(nn.Linear(8, 8), nn.RMSNorm(8), nn.LogSigmoid(), nn.Linear(8, 2)),
    "convolution": lambda: nn.Sequential(nn.Conv1d(4, 4, 3, groups=4), nn.BatchNorm1d(4), nn.MaxPool1d(2)),
    "frozen statistics": lambda: nn.Sequential(nn.Conv1d(4, 2, 3), nn.BatchNorm1d(2).eval()),
    "transformer": lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True),
    "lstm": lambda: nn.LSTM(8, 4, 2, bidirectional=True),
    "gru": lambda: nn.GRU(8, 4),
}


def trained(model, inputs, make_optimizer):
    optimizer = make_optimizer(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        outputs = model(inputs)
        (outputs[0] if isinstance(outputs, tuple) else outputs).exp().mean().backward()
        optimizer.step()
    return [each.cpu() for each in model.state_dict().values()]


def assert_trains_alike(name, make_optimizer):
    torch.manual_seed(0)
    model, inputs = MODELS[name](), torch.randn(2, 4, 8)
    found = trained(deepcopy(model).cuda(), inputs.cuda(), make_optimizer)
    torch.testing.assert_close(found, trained(model, inputs, make_optimizer))


@pytest.mark.parametrize("name", MODELS)
def test_training(name):
    assert_trains_alike(name, lambda weights: torch.optim.SGD(weights, lr=1, momentum=0.5))


@pytest.mark.parametrize("option", ["foreach", "fused"])
def test_adam(option):
    assert_trains_alike("perceptron", lambda weights: torch.optim.AdamW(weights, **{option: True}))


@pytest.mark.parametrize("turn", [1, 2])
def test_backward_twice(turn):
    weights = torch.ones(3, device="cuda", requires_grad=True)
    (weights * weights).sum().backward()
    assert weights.grad.tolist() == [2, 2, 2]


def test_mixed_precision():
    model, scaler = nn.Linear(2, 1, bias=False).cuda(), torch.amp.GradScaler(init_scale=4)
    nn.init.ones_(model.weight)
    with torch.autocast("cuda"):
        output = model(torch.full((1, 2), 3.0, device="cuda"))
    scaler.scale(output.sum()).backward()
    scaler.step(torch.optim.SGD(model.parameters(), lr=1))
    assert (output.dtype, model.weight.tolist()) == (torch.half, [[-2, -2]])


@pytest.mark.parametrize(
    "compute",
    [lambda x: x[x > 2], lambda x: x.long().unique(), lambda x: torch.ldexp(x, x), torch.special.i0, torch.fft.fft],
)
def test_operators_that_take_another_way(compute):
    torch.testing.assert_close(compute(torch.arange(5.0, device="cuda")).cpu(), compute(torch.arange(5.0)))


def test_random_numbers_follow_the_devices_seed_alone():
    def draw():
        torch.cuda.manual_seed(1)
        return [torch.rand(4, device="cuda").tolist() for _ in range(2)]

    before, (first, second) = torch.get_rng_state(), draw()
    assert (first != second, draw(), torch.get_rng_state().equal(before)) == (True, [first, second], True)


def test_an_operator_that_checks_its_values_moves_the_generator_on():
    mean, spread = torch.zeros(3, device="cuda"), torch.ones(3, device="cuda")
    draws = {(torch.zeros(64, device="cuda").numel(), *torch.normal(mean, spread).tolist()) for _ in range(8)}
    assert len(draws) == 8


def test_the_random_operators_of_a_graph_differ():
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        both = torch.randn(4, device="cuda"), torch.randn(4, device="cuda")
    assert len({tuple(each.tolist()) for _ in range(2) for each in graph.replay() or both}) == 4


@pytest.mark.parametrize("kind", [torch.half, torch.bfloat16])
@pytest.mark.parametrize("is_mixed", [True, False])
def test_a_transformer_in_half_precision(kind, is_mixed):
    def gradient(model, inputs):
        with torch.autocast("cuda", kind, enabled=is_mixed):
            output = model(inputs)
            loss = (output.softmax(-1)[..., 0] + output.log_softmax(-1)[..., 1]).sum()
        return torch.autograd.grad(loss, model[1].weight)[0].float().cpu()

    torch.manual_seed(0)
    model, inputs = (
        nn.Sequential(MODELS["transformer"](), nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 4)),
        torch.randn(2, 4, 8),
    )
    place = "cuda", torch.float if is_mixed else kind
    found = gradient(deepcopy(model).to(*place), inputs.to(*place))
    torch.testing.assert_close(found, gradient(model, inputs), rtol=0.1, atol=0.1)


def test_a_graph_computes_at_each_replay():
    given, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total, noise = (given * 2).sum(), torch.rand(2, device="cuda")
    found = [(given.fill_(value), graph.replay(), total.item(), noise.tolist())[2:] for value in (1, 5)]
    assert (found[0][0], found[1][0], found[0][1] != found[1][1]) == (8, 40, True)


@pytest.mark.parametrize(("waits", "expected"), [(True, 2), (False, 1)])
def test_late_streams_show_a_missing_wait(waits, expected):
    side, value = torch.cuda.Stream(), torch.ones(1, device="cuda")
    with inject(streams="late"):
        with torch.cuda.stream(side):
            value.mul_(2)
        if waits:
            torch.cuda.current_stream().wait_stream(side)
        assert (value + 0).item() == expected


def test_a_data_loader_with_workers_and_pinned_memory():
    loader = torch.utils.data.DataLoader(torch.arange(8.0), 4, num_workers=1, pin_memory=True)
    assert [batch.cuda(non_blocking=True).sum().item() for batch in loader] == [6, 22]


def test_memory_is_counted():
    before, kept = torch.cuda.memory_allocated(), torch.empty(1024, device="cuda")
    assert torch.cuda.memory_allocated() - before == kept.nbytes


def test_a_bad_index_is_an_assertion_on_the_device():
    with pytest.raises(torch.AcceleratorError, match="device-side assert"):
        torch.ones(2, device="cuda")[torch.tensor([5], device="cuda")].cpu()
