"""Random kernels, each generated from a seed as both CUDA C++ and a NumPy function."""

import random

import numpy as np
import pytest
from ptx_cases import noise
from ptx_runners import compile_cuda

BLOCKS, BLOCK = 3, 64
THREADS = BLOCKS * BLOCK
TYPES = {"int": "i4", "unsigned": "u4", "long long": "i8", "unsigned short": "u2", "float": "f4", "double": "f8"}
VARIABLES = {f"v{index}": kind for index, kind in enumerate([*TYPES, *TYPES])}


def is_real(kind):
    return TYPES[kind][0] == "f"


def wrapping(symbol):
    """Signed overflow is undefined in C++."""
    return f"(unsigned long long){{0}} {symbol} (unsigned long long){{1}}"


def quotient(a, b):
    divisor = (b & 127) + 1
    return (a - np.fmod(a, divisor)) // divisor


OF_INTEGERS = {
    wrapping("+"): np.add,
    wrapping("-"): np.subtract,
    wrapping("*"): np.multiply,
    "{0} ^ {1}": np.bitwise_xor,
    "{0} & ~{1}": lambda a, b: a & ~b,
    "{0} >> ({1} & 15)": lambda a, b: a >> (b & 15),
    "(unsigned long long){0} << ({1} & 15)": lambda a, b: a << (b & 15),
    "{0} / (({1} & 127) + 1)": quotient,
    "{0} % 37 | {1}": lambda a, b: np.fmod(a, 37) | b,
    "{0} < {1} ? {0} : {1}": np.minimum,
}
OF_REALS = {
    "{0} + {1}": np.add,
    "{0} - {1}": np.subtract,
    "{0} * {1}": np.multiply,
    "{0} / {1}": np.divide,
    "sqrt(fabs({0})) + floor({1})": lambda a, b: np.sqrt(np.abs(a)) + np.floor(b),
    "{0} > {1} ? {0} : {1}": lambda a, b: np.where(a > b, a, b),
}


class Generator:
    """Expressions are (source, state -> values), and statements (source, (state, active) -> still active)."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def leaf(self, kind):
        name = self.random.choice(list(VARIABLES))
        if self.random.random() < 0.15:
            number = self.random.randrange(1, 1000)
            return f"({kind}){number}", lambda state: np.full(THREADS, number, TYPES[kind])
        if is_real(VARIABLES[name]) and not is_real(kind):
            source = f"({kind})({name} > 0 && {name} < 60000 ? {name} : 0)"
            return source, lambda s: np.where((s[name] > 0) & (s[name] < 60000), s[name], 0).astype(TYPES[kind])
        return f"({kind}){name}", lambda state: state[name].astype(TYPES[kind])

    def expression(self, kind, depth):
        if not depth or self.random.random() < 0.2:
            return self.leaf(kind)
        template, function = self.random.choice(list((OF_REALS if is_real(kind) else OF_INTEGERS).items()))
        (left, a), (right, b) = self.expression(kind, depth - 1), self.expression(kind, depth - 1)
        return f"({kind})({template.format(f'({left})', f'({right})')})", lambda s: function(a(s), b(s))

    def condition(self):
        kind = self.random.choice(list(TYPES))
        (left, a), (right, b) = self.expression(kind, 1), self.expression(kind, 1)
        return f"{left} < {right}", lambda state: a(state) < b(state)

    def assignment(self, depth, in_loop):
        name = self.random.choice(list(VARIABLES))
        source, value = self.expression(VARIABLES[name], 2)

        def run(state, active):
            state[name] = np.where(active, value(state), state[name])
            return active

        return f"{name} = {source};", run

    def branch(self, depth, in_loop):
        test, holds = self.condition()
        (first, then), (second, otherwise) = self.block(depth - 1, in_loop), self.block(depth - 1, in_loop)

        def run(state, active):
            taken = holds(state)
            return then(state, active & taken) | otherwise(state, active & ~taken)

        return f"if ({test}) {first} else {second}", run

    def loop(self, depth, in_loop):
        (limit, rounds), (source, body) = self.leaf("unsigned"), self.block(depth - 1, True)

        def run(state, active):
            count, inside = rounds(state) % 6, active
            for index in range(6):
                inside = body(state, inside & (index < count))
            return active

        return f"for (unsigned i = 0, n = {limit} % 6; i < n; ++i) {source}", run

    def leave(self, depth, in_loop):
        test, holds = self.condition()
        return f"if ({test}) break;", lambda state, active: active & ~holds(state)

    def exchange(self):
        """Only at the top level, where every thread takes part."""
        name, across_warps = self.random.choice(list(VARIABLES)), self.random.random() < 0.5
        kind, flip = VARIABLES[name], self.random.randrange(BLOCK if across_warps else 32)

        def run(state, active):
            state[name] = state[name][np.arange(THREADS) ^ flip]
            return active

        if not across_warps:
            return f"{name} = __shfl_xor_sync(~0u, {name}, {flip});", run
        box = f"__shared__ {kind} box[{BLOCK}]; box[threadIdx.x] = {name}; __syncthreads();"
        return f"{{ {box} {name} = box[threadIdx.x ^ {flip}]; }}", run

    def block(self, depth, in_loop=False, top=False):
        makers = [self.assignment] * 3 + [self.branch, self.loop] * (depth > 0) + [self.leave] * in_loop
        makers += [lambda *_: self.exchange()] * top
        statements = [
            self.random.choice(makers)(depth, in_loop) for _ in range(8 if top else self.random.randint(1, 3))
        ]

        def run(state, active):
            for _, statement in statements:
                active = statement(state, active)
            return active

        return "{\n" + "\n".join(source for source, _ in statements) + "\n}", run


@pytest.mark.parametrize("seed", range(40))
def test_a_random_kernel_agrees_with_numpy(load, seed):
    body, run = Generator(seed).block(3, top=True)
    parameters = ", ".join(f"{kind} *p{name}" for name, kind in VARIABLES.items())
    loads = " ".join(f"{kind} {name} = p{name}[id];" for name, kind in VARIABLES.items())
    stores = " ".join(f"p{name}[id] = {name};" for name in VARIABLES)
    start = "int id = blockIdx.x * blockDim.x + threadIdx.x;"
    source = f'extern "C" __global__ void k({parameters}) {{ {start} {loads} {body} {stores} }}'
    state = {}
    for name, kind in VARIABLES.items():
        words = noise(f"{seed}{name}", THREADS).view("i8")
        state[name] = (words / 2.0**53 if is_real(kind) else words).astype(TYPES[kind])
    buffers = {name: values.copy() for name, values in state.items()}

    options = ["--fmad=false", *["-G"] * (seed % 4 == 0)]
    load(compile_cuda(source, *options)).launch("k", BLOCKS, BLOCK, *buffers.values())

    with np.errstate(all="ignore"):
        run(state, np.ones(THREADS, bool))
    for name in VARIABLES:
        np.testing.assert_array_equal(buffers[name], state[name], err_msg=source)
