"""The operators that PyTorch has only for CUDA, or whose saved results differ on the CPU, made of other operators."""

from collections.abc import Callable
from typing import Any

from .work import torch


def _biased(gates: Any, bias: Any) -> Any:
    return gates if bias is None else gates + bias


def _lstm_cell(from_input: Any, from_hidden: Any, cell: Any, input_bias: Any = None, hidden_bias: Any = None) -> Any:
    admit, keep, candidate, emit = (_biased(from_input, input_bias) + _biased(from_hidden, hidden_bias)).chunk(4, 1)
    gates = admit, keep, candidate, emit = admit.sigmoid(), keep.sigmoid(), candidate.tanh(), emit.sigmoid()
    cell = keep * cell + admit * candidate
    return emit * cell.tanh(), cell, torch.cat(gates, 1)


def _lstm_cell_backward(of_hidden: Any, of_cell: Any, before: Any, after: Any, saved: Any, has_bias: bool) -> Any:
    (admit, keep, candidate, emit), squashed = saved.chunk(4, 1), after.tanh()
    of_hidden = 0 if of_hidden is None else of_hidden
    of_cell = _biased(of_hidden * emit * (1 - squashed**2), of_cell)
    of_gates = [
        of_cell * candidate * admit * (1 - admit),
        of_cell * before * keep * (1 - keep),
        of_cell * admit * (1 - candidate**2),
        of_hidden * squashed * emit * (1 - emit),
    ]
    return (whole := torch.cat(of_gates, 1)), of_cell * keep, whole.sum(0) if has_bias else None


def _gru_cell(from_input: Any, from_hidden: Any, hidden: Any, input_bias: Any = None, hidden_bias: Any = None) -> Any:
    given, held = _biased(from_input, input_bias).chunk(3, 1), _biased(from_hidden, hidden_bias).chunk(3, 1)
    reset, keep = (given[0] + held[0]).sigmoid(), (given[1] + held[1]).sigmoid()
    candidate = (given[2] + reset * held[2]).tanh()
    return candidate + keep * (hidden - candidate), torch.cat([reset, keep, candidate, hidden, held[2]], 1)


def _gru_cell_backward(of_result: Any, saved: Any, has_bias: bool) -> Any:
    reset, keep, candidate, hidden, held = saved.chunk(5, 1)
    of_candidate = of_result * (1 - keep) * (1 - candidate**2)
    shared = of_candidate * held * reset * (1 - reset), of_result * (hidden - candidate) * keep * (1 - keep)
    of_gates = [torch.cat([*shared, last], 1) for last in (of_candidate, of_candidate * reset)]
    return *of_gates, of_result * keep, *(each.sum(0) if has_bias else None for each in of_gates)


def _batch_norm(*arguments: Any) -> Any:
    """CUDA's saves the running statistics when it is not training, and the CPU's saves nothing."""
    *_, mean, variance, is_training, _, epsilon = arguments
    result, *saved = torch.native_batch_norm(*arguments)
    return result, *(saved if is_training else (mean, (variance + epsilon).rsqrt()))


def _rms_norm_backward(of_result: Any, given: Any, shape: list[int], scale: Any, weight: Any, wanted: Any) -> Any:
    axes, normal = list(range(-len(shape), 0)), given * scale
    weighted = of_result.to(normal.dtype) * (1 if weight is None else weight)
    return scale * (weighted - normal * (weighted * normal).mean(axes, True)), (of_result * normal).sum_to_size(shape)


CPU_FORMS: dict[str, Callable[..., Any]] = {
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_thnn_fused_lstm_cell_backward_impl": _lstm_cell_backward,
    "_thnn_fused_gru_cell": _gru_cell,
    "_thnn_fused_gru_cell_backward": _gru_cell_backward,
    "native_batch_norm": _batch_norm,
    "_native_batch_norm_legit": _batch_norm,
    "_fused_rms_norm_backward": _rms_norm_backward,
    # CUDA's can take half precision and give float.
    "_softmax": lambda given, axis, widens: given.float().softmax(axis) if widens else given.softmax(axis),
    "_log_softmax": lambda given, axis, widens: given.float().log_softmax(axis) if widens else given.log_softmax(axis),
    "_softmax_backward_data": lambda *given: torch._softmax_backward_data(*given[:3], given[0].dtype),
    "_log_softmax_backward_data": lambda *given: torch._log_softmax_backward_data(*given[:3], given[0].dtype),
    "log_sigmoid_backward": lambda of_result, given, buffer: of_result * (-given).sigmoid(),
}
