"""Kernels that go wrong. The error numbers are an H200's, wherever it notices the fault."""

import numpy as np
import pytest
from ptx_runners import Interpreter, compile_cuda

from faultcuda._errors import Unmodelled
from faultcuda._sim.ptx import KernelFault

DEEP = "__device__ __noinline__ int deep(int n, int *o) { int r = n ? deep(n + 1, o) : 0; o[1] = r; return r * o[2]; }"


def kernel(body, *options):
    source = f'{DEEP}\nextern "C" __global__ void victim(int *o, int n) {{ int t = threadIdx.x; {body} }}'
    return Interpreter(compile_cuda(source, *options))


def fault_of(body, out=None, *options, **limits):
    with pytest.raises(KernelFault) as caught:
        kernel(body, *options).launch(
            "victim", 2, 40, np.zeros(64, "i4") if out is None else out, np.int32(1), **limits
        )
    return caught.value


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("o[blockIdx.x * 40 + t] = 1;", 700, "block (1, 0, 0), thread (24, 0, 0): a 4-byte write at global address"),
        ("o[0] = o[t - n];", 700, "thread (0, 0, 0): a 4-byte read at global address 0x6ffffffffffc"),
        ("((int4 *)o)[t < 17 ? t : 0] = int4{};", 700, "thread (16, 0, 0): a 16-byte write"),
        ("atomicAdd(o + 2 * t, 1);", 700, "thread (32, 0, 0)"),
        ("*(int *)(n - 1ll) = 1;", 700, "address 0x0 is outside every live allocation"),
        ("*(int *)((char *)o + (t == 7)) = 1;", 716, "thread (7, 0, 0): a 4-byte write at global address"),
        ("__shared__ int s[8]; *(volatile int *)((char *)s + n) = 1;", 716, "shared address 0x401 is misaligned"),
        ("__shared__ volatile int s[39]; s[t] = 1;", 700, "block (0, 0, 0), thread (39, 0, 0)"),
        ("int s[8]; for (int i = 0; i < 8; ++i) s[i] = o[i]; o[0] = s[n * t];", 700, "read at local address"),
        ("int *p = (int *)malloc(8); free(p); o[0] = *(volatile int *)p;", 700, "outside every live allocation"),
        ("char *p = (char *)malloc(8); free(p); free(p + n - 1);", 719, "no live malloc"),
        ('printf("%s", (char *)(n + 0ll));', 700, "address 0x1 "),
        ("if (t == 5) __trap();", 719, "thread (5, 0, 0): it trapped"),
        ("assert(t < 39);", 710, "assertion `t < 39` failed at kernel.cu:2"),
        ("o[0] = deep(n, o);", 700, "stack overflowed"),
        ("((void (*)())(n * 0x7000000ll))();", 700, "0x7000000 is no function"),
        ("if (t < 16) __syncwarp(); else __syncthreads(); o[0] = 1;", 702, "deadlock"),
    ],
)
def test_a_fault_names_the_kernel_and_the_thread(body, code, words):
    fault = fault_of(body)
    assert (fault.code, "kernel victim, " in str(fault), words in str(fault)) == (code, True, True), fault


def test_a_stray_write_changes_nothing_beyond_its_buffer():
    host = np.zeros(128, "i4")
    fault = fault_of("o[t * 2] = 1;", host[:64])
    assert fault.address == 0x7000_0000_0100
    assert not host[64:].any()


def widened(instruction, out):
    text = f""".version 8.8 .target sm_100 .address_size 64
        .entry k(.param .u64 p) {{ .reg .b64 at; .reg .b32 a, b, c, d; ld.param.u64 at, [p]; {instruction} }}"""
    Interpreter(text).launch("k", 1, 2, out)
    return out.tolist()


def test_bytes_that_the_compiler_added_to_an_access_may_lie_past_the_end():
    vector = "ld.global.v4.b32 {a, b, c, d}, [at]; st.global.b32 [at], c;"
    assert widened('.pragma "used_bytes_mask 0xfff";' + vector, np.arange(3, dtype="u4")) == [2, 1, 2]
    word = '.pragma "used_bytes_mask 7"; ld.global.b32 a, [at]; shr.u32 a, a, 16; st.global.b8 [at], a;'
    assert widened(word, np.arange(3, dtype="u1")) == [2, 1, 2]
    assert widened("st.global.v8.b32 [at], {7, _, 8, _, _, _, _, _};", np.arange(3, dtype="u4")) == [7, 1, 8]
    for unmarked in vector, '.pragma "used_bytes_mask 0xfff"; ld.global.v4.b32 {a, b, c, d}, [at];' + vector:
        with pytest.raises(KernelFault, match="16-byte read"):
            widened(unmarked, np.arange(3, dtype="u4"))


def test_read_only_memory_can_only_be_read():
    frozen = np.frombuffer(bytes(256), "i4")
    kernel("if (o[t]) __trap();").launch("victim", 1, 64, frozen, np.int32(1))
    assert "read-only" in str(fault_of("o[t] = 1;", frozen))


def test_line_information_names_the_source():
    assert str(fault_of("\n\no[t + 99] = 1;", None, "-lineinfo")).endswith("kernel.cu:4")


@pytest.mark.parametrize(
    "body",
    [
        "while (n) o[t] += 1;",
        "while (!((volatile int *)o)[0]) {}",
        "while (atomicCAS(o, 0, 1)) {}",
        "for (;;) { if (t) atomicAdd(o, 1); __syncthreads(); }",
    ],
)
def test_an_endless_kernel_is_stopped(body):
    fault = fault_of(body, time_limit=0.05)
    assert fault.code == 702
    assert "kernel victim" in str(fault)
    assert "limit of 0.05 s" in str(fault)


def test_an_unmodelled_instruction_is_refused_only_when_reached():
    device = kernel('if (n) asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(t)); o[0] = 7 + t;')
    out = np.zeros(1, "i4")
    device.launch("victim", 1, 1, out, np.int32(0))
    assert out[0] == 7
    with pytest.raises(Unmodelled, match=r"kernel victim: .*movmatrix\.sync"):
        device.launch("victim", 1, 32, out, np.int32(1))


def test_a_failed_assertion_is_printed_for_each_thread(capfd):
    fault_of("assert(t != 3);")
    line = "kernel.cu:2: void victim(int *, int): block: [{},0,0], thread: [3,0,0] Assertion `t != 3` failed.\n"
    assert capfd.readouterr().err == line.format(0) + line.format(1)
