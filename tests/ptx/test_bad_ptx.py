"""Whatever the text, the answer is a result or one of the interpreter's own errors."""

import contextlib
import re
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ptx_runners import Interpreter
from seeds import seeded

from faultcuda._errors import Unmodelled
from faultcuda._sim.ptx import InvalidPtx, KernelFault, parse

GOOD = """
.version 8.0
.target sm_80
.address_size 64
.global .align 4 .u32 table[2] = {5, 0x10};
.global .align 8 .u64 pointer = generic(table)+4;
.func (.param .b32 result) plus(.param .align 4 .b8 pair[8]) {
    .reg .b32 a, b;
    ld.param.v2.u32 {a, b}, [pair];
    add.s32 a, a, b;
    st.param.b32 [result], a;
    ret;
}
.visible .entry k(.param .u64 out) .maxntid 64, 1, 1 {
    .reg .pred %p<2>; .reg .b32 %r<4>; .reg .b64 %rd<3>; .reg .f32 %f<2>;
    .shared .align 4 .b8 box[16];
    ld.param.u64 %rd0, [out];
    mov.u32 %r0, %tid.x;
    ld.global.u64 %rd1, [pointer];
    ld.u32 %r1, [%rd1];  // 16
    cases: .branchtargets even, odd;
    and.b32 %r2, %r0, 1;
    brx.idx %r2, cases;
odd:
    cvt.rn.f32.u32 %f0, %r1;
    fma.rn.f32 %f1, %f0, 0f40000000, 1.5;
    cvt.rzi.u32.f32 %r1, %f1;
even:
    atom.shared.add.u32 %r3, [box+4], 1;
    bar.sync 0;
    shfl.sync.bfly.b32 %r1|%p0, %r1, 1, 31, 0xf;
    { .param .align 4 .b8 argument[8]; .param .b32 sum;
      st.param.v2.b32 [argument], {%r0, %r1};
      call.uni (sum), plus, (argument);
      ld.param.b32 %r1, [sum]; }
    setp.lt.u32 %p1, %r0, 3;
    mad.wide.u32 %rd2, %r0, 4, %rd0;
    @%p1 st.global.u32 [%rd2], %r1;
    ret;
}
"""
TOKENS = re.findall(r"[\w%]+|\s+|.", GOOD)


def run(device):
    out = np.zeros(4, "u4")
    device.launch("k", 1, 4, out)
    return out.tolist()


@pytest.mark.parametrize("text", [GOOD, GOOD.replace("\n", "\r\n"), GOOD.replace(", ", " /* { */ ,\t")])
def test_handwritten_ptx_runs(load, text):
    assert run(load(text)) == [33, 17, 35, 0]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (GOOD, "", "must start with .version"),
        (GOOD, "\x7fELF garbage", "must start with .version"),
        (".target sm_80", "", "must start with .version and .target"),
        (".visible", "visible", "line 14: syntax error near 'visible"),
        ("mad.wide", "mud.wide", "no instruction mud"),
        ("mov.u32 %r0, %tid.x;", "mov.u32 %r0, %tid.x", "semicolon is missing"),
        ("%r2, %r0, 1", "%r2, %r0", "expected 3 operands"),
        ("%r2, %r0, 1", "%r2, %r4, 1", "%r4 is not declared"),
        ("%r2, %r0, 1", "%p0, %r0, 1", "%p0 cannot hold a .b32"),
        ("and.b32", "and.b33", "b33"),
        ("add.s32 a, a, b", "add.s32 a, a, c", "c is not declared"),
        ("odd:", "", "no label odd"),
        ("plus, (argument)", "plus, (sum)", "not those of plus"),
        ("[out]", "[out+8]", "outside out"),
        ("{5, 0x10}", "{5, 6, 7}", "more initial values"),
        ("box[16]", "box[49153]", "static shared memory"),
        (".global .align 4 .u32 table[2]", ".const .align 4 .u32 table[16385]", "constant memory"),
        ("ret;", "{" * 300 + "}" * 300, "nested more than"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_ptx_is_refused_when_it_is_loaded(old, new, words):
    with pytest.raises(InvalidPtx, match=re.escape(words)):
        parse(GOOD.replace(old, new))


def test_an_unknown_form_is_not_called_malformed():
    device = Interpreter(GOOD.replace("bar.sync 0;", "bar.sync.tomorrow;"))
    with pytest.raises(Unmodelled, match=r"bar\.sync\.tomorrow"):
        run(device)


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        ("", ".visible "),
        ("", " "),
        (".entry k() ", ".maxntid 1 "),
        (".entry k() ", ".pragma ; "),
        (".entry k() {", "a"),
    ],
)
def test_refusing_a_long_repetition_takes_linear_time(start, piece):
    began = time.process_time()
    with pytest.raises(InvalidPtx):
        parse(f".version 8.0 .target sm_80 {start}{piece * 200_000}?")
    assert time.process_time() - began < 5  # Quadratic time would be minutes.


def test_a_truncated_kernel_is_refused():
    for end in range(GOOD.index(".visible") + 1, GOOD.rindex("}") + 1):
        with pytest.raises(InvalidPtx):
            parse(GOOD[:end])


@seeded(max_examples=400)
@given(
    st.lists(st.tuples(st.sampled_from(range(len(TOKENS))), st.sampled_from(["", *sorted(set(TOKENS))])), max_size=2)
)
def test_damaged_ptx_never_crashes_the_interpreter(edits):
    tokens = list(TOKENS)
    for index, replacement in edits:
        tokens[index] = replacement
    host = np.zeros(12, "u4")
    with contextlib.suppress(InvalidPtx, Unmodelled, KernelFault):
        device = Interpreter("".join(tokens))
        if "k" in device.module.kernels and len(device.module.kernels["k"].parameters) == 1:
            device.launch("k", 1, 4, host[4:8], time_limit=0.05)
    assert not host[:4].any()
    assert not host[8:].any()
