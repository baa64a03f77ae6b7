"""Tests as a user of PyTorch would write them. They know nothing of faultcuda."""

import torch


def test_arithmetic():
    values = torch.arange(8).cuda()
    assert (values * 2).sum().item() == 56
