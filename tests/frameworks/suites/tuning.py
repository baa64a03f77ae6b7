"""A search for a batch size, with the usual bug if `keeps` is the exception itself."""

import torch

FAILURES = []


def step(batch):
    activations = torch.ones(batch, 1024, device="cuda")
    return (activations * 2).sum().item() / batch


def search(keeps):
    for batch in 4, 2, 1:
        try:
            return step(batch)
        except torch.OutOfMemoryError as error:
            FAILURES.append(keeps(error))
    raise MemoryError("no batch fits")
