"""Cases whose answers were recorded on a GPU: a corpus of CUDA C++ kernels, and single instructions.

To record one again, delete its answer and run this file on a machine with a GPU.
"""

import ast
import functools
import hashlib
import itertools
import json
import re
from pathlib import Path

import numpy as np
from ptx_runners import Gpu, compile_cuda

FOLDER = Path(__file__).parents[1] / "ptx"
ANSWERS = FOLDER / "h200.json"

PRELUDE = """
#define KERNEL(name, grid, block) extern "C" __global__ void name(const unsigned *in, unsigned *out)
#define ID (blockIdx.x * blockDim.x + threadIdx.x)
"""


def noise(seed, count):
    """The same words under every version of NumPy."""
    return np.frombuffer(hashlib.shake_128(seed.encode()).digest(8 * count), np.uint64).copy()


def digest(array):
    return hashlib.sha256(array.tobytes()).hexdigest()[:12]


def corpus_source(name):
    return PRELUDE + (FOLDER / "corpus" / f"{name}.cu").read_text()


def run_corpus(device, name):
    """What each kernel of a file writes."""
    outputs = {}
    for kernel, shape in re.findall(r"^KERNEL\((\w+), (.*?)\) \{", corpus_source(name), re.MULTILINE):
        outputs[kernel] = np.zeros(4096, np.uint32)
        device.launch(kernel, *ast.literal_eval(shape), noise("corpus", 2048), outputs[kernel], shared=512)
    return outputs


def instruction_forms():
    """Each line of instructions.txt, with its (a|b) alternatives multiplied out."""
    for line in (FOLDER / "instructions.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            pieces = [piece.split("|") for piece in re.split(r"[()]", line)]
            yield line, ["".join(choice) for choice in itertools.product(*pieces)]


_FLOATS = {"f16": (16, 10), "bf16": (16, 7), "f32": (32, 23), "f64": (64, 52)}
EDGES = 24
THREADS = 16384


def _edges(kind):
    if kind not in _FLOATS:
        top = 1 << int(kind[1:]) - 1
        small = [0, 1, 2, 3, 7, 8, 15, 16, 24, 31, 32, 33, 63, 64, 255, 256]
        return [value % (2 * top) for value in (*small, top - 1, top, top + 1, -1, -2, -7, top // 2, -129)]
    width, fraction = _FLOATS[kind]
    unit, sign = 1 << fraction, 1 << width - 1
    infinity = sign - unit
    one = infinity // 2 & -unit
    both = [0, 1, unit - 1, unit, one - unit, one, one + 1, one + unit + unit // 4, infinity - 1, infinity]
    return [
        *both,
        *(value | sign for value in both),
        one - 1,
        one + 31 * unit & sign - 1,
        sign - 1,
        infinity + unit // 2,
    ]


@functools.cache
def _operand(kind, position, count):
    """Every combination of edge values, then random bits, then numbers near enough to cancel and to tie."""
    if kind.endswith("x2"):
        low = _operand(kind[:-2], position, count)
        return low | low[::-1] << np.uint64(16)
    random, other = noise(f"{kind}{position}", THREADS), noise(f"other{position}", THREADS)
    if kind == "p":
        return random & np.uint64(1)
    width = _FLOATS[kind][0] if kind in _FLOATS else int(kind[1:])
    values = random >> np.uint64(64 - width)
    if kind in _FLOATS:
        fraction = np.uint64(_FLOATS[kind][1])
        exponent = np.uint64(_edges(kind)[5]) + ((other % np.uint64(40 if width > 16 else 8)) << fraction)
        coarse = (other >> np.uint64(8)) % fraction
        near = exponent - (np.uint64(4) << fraction) | values >> np.uint64(width) - fraction >> coarse << coarse
        near |= other >> np.uint64(63) << np.uint64(width - 1)
    else:
        near = values >> other % np.uint64(width)
    values = np.where(np.arange(THREADS) % 3, near, values)
    combinations = np.arange(EDGES ** min(count, 3))
    values[combinations] = np.array(_edges(kind), np.uint64)[combinations // EDGES ** (position % 3) % EDGES]
    return values


def instruction_kernel(name, form):
    """In a form, >type is a result and <type an operand. Returns a kernel's PTX and its operands' types."""
    lines, after, sources = [], [], []

    def register(match):
        kind, name = match[2], f"%x{len(lines)}"
        width = 32 if kind.endswith("x2") or kind == "p" else int(kind.lstrip("bf"))
        lines.append(f".reg .{'pred' if kind == 'p' else f'b{width}'} {name};")
        if match[1] == "<":
            place = f"[%in+{8 * THREADS * len(sources)}]"
            sources.append(kind)
            load = f"ld.global.b32 %t, {place}; setp.ne.b32 {name}, %t, 0;"
            lines.append(load if kind == "p" else f"ld.global.b{width} {name}, {place};")
        else:
            place = f"[%out+{8 * THREADS * len(after)}]"
            store = f"selp.b32 %t, 1, 0, {name}; st.global.b32 {place}, %t;"
            after.append(store if kind == "p" else f"st.global.b{width} {place}, {name};")
        return name

    instruction = re.sub(r"([<>])(\w+)", register, form).replace("/", "|")
    text = f"""
        .visible .entry {name}(.param .u64 in, .param .u64 out) {{
        .reg .b64 %in, %out; .reg .b32 %t, %u;
        ld.param.u64 %in, [in]; ld.param.u64 %out, [out];
        mov.u32 %t, %ctaid.x; mov.u32 %u, %tid.x; mad.lo.u32 %t, %t, 256, %u;
        mad.wide.u32 %in, %t, 8, %in; mad.wide.u32 %out, %t, 8, %out;
        {" ".join(lines)} {instruction}; {" ".join(after)} ret; }}"""
    return text, sources


def run_instructions(device_class, forms):
    """For each form: its operands and its results, a row for each."""
    kernels = [instruction_kernel(f"k{index}", form) for index, form in enumerate(forms)]
    device = device_class(".version 8.4 .target sm_90 .address_size 64" + "".join(text for text, _ in kernels))
    for index, (form, (_, sources)) in enumerate(zip(forms, kernels, strict=True)):
        operands = np.array([_operand(kind, position, len(sources)) for position, kind in enumerate(sources)])
        results = np.zeros((form.count(">"), THREADS), np.uint64)
        device.launch(f"k{index}", THREADS // 256, 256, operands, results)
        if set(sources) == {"f64"}:  # which of two NaNs survives depends on how the assembler orders operands
            results[:, np.isnan(operands.view(float)).sum(axis=0) > 1] = 0
        yield operands, results


def instructions_digest(device_class, forms):
    return digest(np.concatenate([results for _, results in run_instructions(device_class, forms)]))


def record():
    """Only what has no answer yet, since all of it takes minutes."""
    answers = json.loads(ANSWERS.read_text())
    for name in {path.stem for path in (FOLDER / "corpus").glob("*.cu")} - answers["corpus"].keys():
        outputs = run_corpus(Gpu(compile_cuda(corpus_source(name), "--device-int128")), name)
        answers["corpus"][name] = {kernel: digest(output) for kernel, output in outputs.items()}
    known = answers["instructions"]
    answers["instructions"] = {
        line: known.get(line) or instructions_digest(Gpu, forms) for line, forms in instruction_forms()
    }
    ANSWERS.write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    record()
