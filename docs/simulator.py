"""Prints simulator.md, whose limits and lists come from the simulator's own tables."""

# ruff: noqa: E501
import re
import sys
from collections import defaultdict

from faultcuda import _sim
from faultcuda._sim import ptx
from faultcuda._sim.model import graphs, hardware, images, memory
from faultcuda._sim.ptx.instructions import REFUSED
from faultcuda._sim.ptx.instructions.control import MAX_CALL_DEPTH
from faultcuda._sim.sizes import MAX_STACK_BYTES
from faultcuda._sim.table import MODELLED


def code(words):
    return " ".join(f"`{word}`" for word in sorted(words))


def functions():
    """A section for each module of api/, which its docstring introduces."""
    by_module = defaultdict(list)
    for name, function in MODELLED.items():
        by_module[function.implementation.__module__].append(name)
    for module, names in sorted(by_module.items()):
        if module.startswith("faultcuda._sim.api."):
            subject = re.split(r"[.:]\s|\.$", sys.modules[module].__doc__)[0]
            runtime = [name for name in names if MODELLED[name].runtime]
            yield f"| {subject} | {code(runtime)} | {code(set(names) - set(runtime))} |"


ROWS = "\n".join(functions())
EXAMPLE = '''\
# overrun.py
import numpy as np

from faultcuda.raii import DeviceBuffer, Module, launch

SOURCE = """extern "C" __global__ void number(int *out, int count) {
  if (threadIdx.x <= count) out[threadIdx.x] = threadIdx.x;
}"""
number = Module(SOURCE, options=["-lineinfo"], filename="number.cu").kernel("number")
with DeviceBuffer(10, np.int32) as out:
    launch(number, 1, 32, out, np.int32(out.size))
    print(out.download())'''

print(f"""\
# The simulator

The simulator takes the place of a GPU and its driver, so that CUDA tests run on any Linux machine. It models memory,
contexts, streams, events and graphs, and it runs your kernels unchanged. It also computes for
[cuBLAS and other libraries](libraries.md#on-the-simulator).

## Run a kernel with no GPU

This kernel writes one element too many. The simulator names the thread and the line.

```python
{EXAMPLE}
```

```console
$ faultcuda run --device sim -- python overrun.py
faultcuda: device fault: kernel number, block (0, 0, 0), thread (10, 0, 0): a 4-byte write at global address ... at ...number.cu:2 (the address is 0 bytes past the end of a block of 40 bytes)
...CudaError: could not copy 40 bytes: cudaErrorIllegalAddress
```

faultcuda uses the simulator whenever there is no GPU. `--device sim`, or `--faultcuda-device=sim` for pytest, asks for
it even if there is one. cuda-python, `cuda.core`, [PyTorch and CuPy](frameworks.md) run as they are. C++ must be
[built for it](native.md#building-for-the-simulator), and JAX [needs a GPU](native.md#what-runs-where).

A call that the simulator does not model gives an error that names the call. It never succeeds silently, and it is never
reported as a finding.

Under pytest, a program that a test starts does not get the simulator. If it needs one, run
`faultcuda run --device sim -- pytest`.

## The device

| Option | Default | Use |
| --- | --- | --- |
| `sim-memory=SIZE` | {hardware.H200_MEMORY / 2**30:.0f} GiB | To get real out-of-memory errors, or to test code that sizes itself by `cudaMemGetInfo`. Up to {_sim.MOST_MEMORY >> 40} TiB. |
| `sim-capability=X.Y` | {".".join(map(str, hardware.H200_CAPABILITY))} | The compute capability. A build for another architecture fails as it would on that GPU. |
| `sim-devices=N` | 1 | Up to {_sim.MOST_DEVICES} identical devices, with peer access possible between any two |

The device's other attributes are those of an H200.

## How it differs from a GPU

The test suite runs 196 probes on the simulator, and requires the answers that were recorded on an H200 or an H100.
157 are in Python, in `tests/conformance/`, and 39 are in C++, in `tests/cfront/`. These differences are deliberate:

| Subject | On the simulator |
| --- | --- |
| Order of work | Work runs inside the call that submits it, unless it is queued behind a host function, a wait for a value or a kernel that waits. So a missing synchronization rarely shows. |
| Fresh memory | It is filled with `0x{memory.PATTERN.hex()}`, so that a launch that never ran does not look like a result of zeros. An allocation of more than {memory.LARGEST_PATTERNED >> 20} MiB starts as zeros, and costs nothing until it is touched. |
| Bounds | An allocation has exactly the size that was asked for. A GPU rounds it up, which hides small overruns. So a test that passes on a GPU can fail here, and the message then shows a real bug. |
| Addresses and handles | None is given out twice. Using one after its release returns an error, where a GPU may crash. |
| Bad host pointers | The call fails with `invalid_value`. No copy or kernel reaches host memory that it was not given. |
| Managed memory | It never migrates. Advice is remembered for a whole allocation, and has no effect. |
| Time | Events read the host's clock, so timings say nothing about a GPU. |
| Registers | Every kernel reports 32, so registers never limit a launch or its occupancy. |

[Native code](native.md#on-the-simulator) meets a few more.

## Kernels

NVRTC or nvcc compiles a kernel to PTX, and the simulator interprets the PTX. It runs a launch's threads in lockstep, as
NumPy arrays.

### What can be loaded

| Image | Runs |
| --- | --- |
| PTX | If its target is no newer than the device |
| A cubin that NVRTC or nvJitLink made in this process | Yes |
| Any other cubin | If it was built with `-lineinfo` or `-G`, which embed its PTX |
| A fat binary | If it has code for the device, and PTX: its own, or inside a cubin |
| A fat binary with machine code for the device, and PTX only for a later one, as from `-arch=all` | Yes. The later PTX runs, so the kernel sees that architecture's `__CUDA_ARCH__`. |
| Units linked by `-rdc=true` | If each has PTX. A kernel that launches another is not modelled. |
| Several of these, linked by `cuLink*` | Yes. A static library is refused, except `cudadevrt`. |

As on a GPU, a cubin for another architecture gives `no_kernel_image`, and malformed PTX gives `invalid_ptx` or
`invalid_image`. In a module of more than a few KiB, a malformed instruction may be noticed only at its kernel's first
launch. A known instruction in an unknown form may come from a newer PTX, so it loads, and is refused as not modelled
when a thread reaches it.

### What runs

| Area | Modelled |
| --- | --- |
| Numbers | Integers to 128 bits, half, bfloat16, 8-bit floats, float and double, in every rounding and saturation mode; the math library |
| Control flow | Divergence, loops, calls, recursion, function pointers, virtual calls, structs by value |
| Memory | Global, constant, local, static and dynamic shared, managed and pinned; vector accesses; `cp.async`; `malloc` and `new` |
| Cooperation | Barriers, `mbarrier`, shuffles, votes, matches, reductions, atomics, spin locks, look-back between blocks, `grid.sync()` |
| Waiting | A kernel may spin on the clock, or on memory that the host or another stream will write. It then runs in the background. |
| Other | `printf`, `assert`, `__trap`, `cudaGraphSetConditional`; CUB, Thrust, libcu++ and cooperative groups |

Not modelled: tensor cores, textures and surfaces, clusters of several blocks, tensor copies, and the functions of
`cudadevrt`, such as launches from a kernel and Numba's `grid.sync()`. A kernel that contains one still runs until a
thread reaches it, and the error then names it. See the [list of instructions](#ptx-instructions).

### Results

Each instruction whose result PTX specifies exactly gives the same bits as on an H200. Results can differ from a GPU's
where CUDA allows it:

- The simulator never fuses a separate multiply and add, which a GPU's assembler may do. Use `--fmad=false` for equal
  bits.
- Approximate instructions (`__sinf`, `rsqrtf`, `--use_fast_math`, and parts of the math library) give the exact result,
  rounded, so the last bits may differ.
- Atomics take effect in the order of the threads' indices, so a sum of floats is the same on every run.
- Memory is sequentially consistent and threads move in step. **Most data races do not show.** Use Compute Sanitizer for
  them.

### Device faults

When a kernel faults, the simulator at once writes the kernel, block, thread, address and instruction to stderr. With
`-lineinfo` it adds the source line. The program gets the sticky error at its next synchronizing call. Under pytest the
error is cleared when the test ends, which is not possible on a GPU.

| The kernel | Error |
| --- | --- |
| Reaches past an allocation, into freed or pageable memory, or past its shared or local memory | `illegal_address` (700) |
| Makes a misaligned access | `misaligned_address` (716) |
| Fails an `assert` | `assert` (710) |
| Traps, or frees what `malloc` did not return | `launch_failure` (719) |
| Deadlocks at a barrier, or exceeds [the time limit](#limits) | `launch_timeout` (702) |

The launch itself rejects a grid, block or shared-memory size that exceeds the device's limits or the kernel's
`__launch_bounds__`.

### Speed

An instruction costs about the same for one thread as for a thousand. So a kernel with many threads is fast, and a long
loop in a few threads is slow: keep such loops to about 100,000 iterations. In a large launch, time is linear in the
number of threads, and memory does not grow with it. See the [benchmarks](benchmarks.md#the-simulator).

## Limits

| Limit | Beyond it |
| --- | --- |
| {ptx.TIME_LIMIT:g} s of processor time in which no thread of a running kernel finishes | The sticky error `launch_timeout`, with the kernel's name |
| {graphs.LOOP_SECONDS:g} s in one loop of a conditional graph node | The same error |
| {MAX_CALL_DEPTH} nested calls, or {MAX_STACK_BYTES >> 10} KiB of a thread's stack | The sticky error `illegal_address`. A smaller `cudaLimitStackSize` is not enforced. |
| A module image of {images.LARGEST_IMAGE >> 30} GiB | `invalid_image` |
| A copy or memset of half the host's memory | Refused as not modelled. Set a smaller `sim-memory`. |

## Functions

Not modelled: sharing with other processes (IPC, exported handles), external memory and semaphores, graphics, green
contexts, multicast, tensor maps, texture references, batches of memory operations, core dumps, reading logs
and checkpoints.

The functions below are modelled, in their CUDA 12 forms too. So are
[those that only C++ calls](native.md#on-the-simulator). `make docs` writes this page from `docs/simulator.py`, and
takes these lists from the code.

| Subject | Runtime | Driver |
| --- | --- | --- |
{ROWS}

## PTX instructions

Modelled: {code(ptx.modelled_instructions())}

Refused when a thread reaches one: {code(REFUSED)}

A modelled instruction with a type or a modifier that is not modelled is refused in the same way.""")
