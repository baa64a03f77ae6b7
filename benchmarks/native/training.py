"""Prints the milliseconds of one step of a small network. Launches bound it, which is the worst case for a shim."""

from timeit import repeat

import torch

layers = [layer for _ in range(8) for layer in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
inputs = torch.randn(64, 256, device="cuda")


def step():
    optimizer.zero_grad()
    loss = model(inputs).square().mean()
    loss.backward()
    optimizer.step()
    loss.item()


print(min(repeat(step, number=20, repeat=60)) / 20 * 1e3)
