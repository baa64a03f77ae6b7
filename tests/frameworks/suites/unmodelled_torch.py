import torch


def test_an_operator_with_no_cpu_kernel():
    query = torch.ones(1, 2, 2, 8, device="cuda", dtype=torch.half)
    torch.ops.aten._flash_attention_forward(query, query, query, None, None, 2, 2, 0.0, False, False)


def test_a_sparse_tensor():
    torch.eye(2, device="cuda").to_sparse().to_dense().cpu()
