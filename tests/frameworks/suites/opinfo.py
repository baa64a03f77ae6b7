"""PyTorch's own samples of its operators, on the simulator and on the CPU: values, and then gradients.

faultcuda run --device sim -- python opinfo.py RESULTS.json [STEP [START [DTYPE]]]
"""

import json
import sys
import warnings
from itertools import islice
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

from faultcuda import _sim

SAMPLES = slice(0, 24, 3)


def moved(value, device):
    if isinstance(value, torch.Tensor):
        return value.detach().to(device, copy=True).requires_grad_(value.requires_grad)
    return device if isinstance(value, str | torch.device) and str(value) == "cpu" else value


def results(operator, sample, device):
    first, arguments, keywords = given = tree_map(
        lambda x: moved(x, device), (sample.input, sample.args, sample.kwargs)
    )
    values = tree_leaves(operator(first, *arguments, **keywords))
    inputs, outputs = ([x for x in each if getattr(x, "requires_grad", False)] for each in (tree_leaves(given), values))
    if inputs and outputs:
        total = sum((each.to_dense().abs() + 1).square().sum() for each in outputs)
        values += torch.autograd.grad(total, inputs, allow_unused=True)
    return [each.detach().cpu() if isinstance(each, torch.Tensor) else each for each in values]


def verdict(operator, dtype):
    has_gradient = dtype in operator.supported_backward_dtypes("cuda") and operator.supports_autograd
    is_random = "wrapper_set_seed" in getattr(getattr(operator.op, "__code__", None), "co_names", ())
    is_random |= "empty" in operator.name
    tolerances = {"rtol": 1e-3, "atol": 1e-4} if dtype == torch.float32 else {"rtol": 0.05, "atol": 0.05}
    found = "no sample"
    for sample in list(islice(operator.sample_inputs("cpu", dtype, has_gradient), SAMPLES.stop))[SAMPLES]:
        try:
            expected = results(operator, sample, "cpu")
        except Exception:
            continue
        try:
            actual = results(operator, sample, "cuda")
        except Exception as error:
            _sim.recover()
            return f"{type(error).__name__}: {' '.join(str(error).split())[:150]}"
        if is_random:
            actual, expected = ([getattr(x, "shape", None) for x in each] for each in (actual, expected))
        try:
            torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)
        except (AssertionError, TypeError) as error:
            return f"differs: {' '.join(str(error).split())[:150]}"
        found = "same"
    return found


def main(path, step="1", start="0", dtype="float32"):
    dtype = getattr(torch, dtype)
    warnings.simplefilter("ignore")
    usable = [each for each in op_db if dtype in set(each.dtypes) & set(each.dtypesIfCUDA)]
    verdicts = {}
    for operator in usable[int(start) :: int(step)]:
        verdicts[operator.full_name] = verdict(operator, dtype)
        Path(path).write_text(json.dumps(verdicts, indent=0))


main(*sys.argv[1:])
