"""CUDA's math library is PTX too. Its results must be as close to the truth as NVIDIA's are."""

import math

import numpy as np
import pytest
from ptx_runners import compile_cuda

X = np.concatenate([np.linspace(-9.3, 9.1, 181), np.geomspace(1e-30, 1e30, 70), [0, -0.0, np.inf, -np.inf, np.nan]])
Y = np.resize([0.37, -2.0, 3.0, 11.5, -0.6], len(X))


def scalar(function):
    def where_defined(x):
        try:
            return function(x)
        except OverflowError:
            return np.inf
        except ValueError:
            return np.nan

    return np.vectorize(where_defined)


UNARY = {
    **{name: getattr(np, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt", "ceil", "rint"]},
    **{name: getattr(np, name) for name in ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p"]},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{name: scalar(getattr(math, name)) for name in ["erf", "erfc"]},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp10": lambda x: 10**x,
}
BINARY = {"pow": np.power, "atan2": np.arctan2, "hypot": np.hypot, "fmod": np.fmod}
CALLS = {f"{name}(x)": lambda x, y, f=function: f(x) for name, function in UNARY.items()}
CALLS |= {f"{name}(x, y)": function for name, function in BINARY.items()}
CALLS["tgamma(fabs(x) + 1)"] = lambda x, y: scalar(math.gamma)((np.abs(x).astype(y.dtype) + 1).astype(float))


def evaluate(load, calls, kind, x, y, *options):
    body = " ".join(f"out[{row} * blockDim.x + i] = {call};" for row, call in enumerate(calls))
    source = f"""extern "C" __global__ void k(const {kind} *xs, const {kind} *ys, {kind} *out) {{
        int i = threadIdx.x; {kind} x = xs[i], y = ys[i]; {body} }}"""
    out = np.zeros((len(calls), len(x)), x.dtype)
    load(compile_cuda(source, *options)).launch("k", 1, len(x), x, y, out)
    return dict(zip(calls, out, strict=True))


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_functions_are_within_a_few_ulps(load, kind, dtype):
    x, y = X.astype(dtype), Y.astype(dtype)
    for call, result in evaluate(load, CALLS, kind, x, y).items():
        with np.errstate(all="ignore"):
            expected = CALLS[call](x.astype(float), y).astype(dtype)
        limits = np.finfo(dtype)
        np.testing.assert_allclose(result, expected, rtol=8 * limits.eps, atol=limits.tiny, err_msg=call)


def test_fast_math_is_close(load):
    x = np.linspace(0.1, 3, 64, dtype=np.float32)
    y = x[::-1].copy()
    calls = {call: CALLS[call] for call in ["sin(x)", "cos(x)", "exp(x)", "log(x)", "tanh(x)", "pow(x, y)", "rsqrt(x)"]}
    calls["sqrt(x) / y"] = lambda x, y: np.sqrt(x) / y
    for call, result in evaluate(load, calls, "float", x, y, "--use_fast_math").items():
        np.testing.assert_allclose(result, calls[call](x.astype(float), y), rtol=2e-5, atol=1e-6, err_msg=call)
