"""Each of the interpreter's shortcuts gives what the general way gives: the same bits, or the same fault."""

import random
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from ptx_cases import noise
from ptx_runners import Interpreter

from faultcuda._intercept.native.library import STAND_IN
from faultcuda._sim.ptx import KernelFault, loops
from faultcuda._sim.ptx.rounding import fma32, fma64

needs_c = pytest.mark.skipif(not STAND_IN.exists(), reason="faultcuda was installed without a C compiler")

HEADER = ".version 8.8 .target sm_100 .address_size 64"
MEMORY_BYTES = 200  # no multiple of the widest access, so that one can lie across the end


def counted(monkeypatch, name):
    """Count how often a function in C does its job (True) and leaves it to NumPy (False)."""
    function, outcomes = getattr(loops, name), Counter()

    def counting(*arguments):
        outcomes[done := function(*arguments)] += 1
        return done

    monkeypatch.setattr(loops, name, counting)
    return outcomes


class RandomAccess:
    """A kernel in which some threads store a vector and then load one, at offsets that are mostly valid."""

    def __init__(self, seed):
        self.random = choose = random.Random(seed)
        self.grid, self.block = choose.choice([1, 2, 5]), choose.choice([1, 7, 32, 300, 513])
        self.space = choose.choice(["global", "shared", "local"])
        self.generic = choose.random() < 0.3
        self.narrow = self.space != "global" and not self.generic and choose.random() < 0.6
        self.width, self.count = choose.choice([8, 16, 32, 64]), choose.choice([1, 1, 2, 4])
        self.size = self.width // 8 * self.count
        self.displacement = choose.choice([0, 3, 16, -8, 4096, -(2**31)])
        self.read_only = choose.random() < 0.1
        self.uniform_address, self.uniform_value = choose.random() < 0.2, choose.random() < 0.2
        self.gap = choose.randrange(4) if self.count > 1 and choose.random() < 0.3 else None
        threads = self.grid * self.block
        self.offsets = np.stack([self._offsets(threads), self._offsets(threads)], axis=1) - self.displacement
        self.active = np.random.default_rng(seed).random(threads) < choose.choice([1, 1, 0.9, 0.1])
        self.values = noise(str(seed), 4 * threads)

    def _offsets(self, threads):
        fitting = MEMORY_BYTES // self.size
        offsets = np.random.default_rng(self.random.getrandbits(32)).integers(fitting, size=threads) * self.size
        if self.random.random() < 0.3:
            strays = [fitting * self.size, -self.size, 1, self.size // 2, 2**31, 2**32, -(2**63)]
            in_next_allocation = 1024
            thread = self.random.choice([0, threads - 1, self.random.randrange(threads)])
            offsets[thread] = self.random.choice([*strays, in_next_allocation])
        return offsets

    def text(self):
        form = f"{'' if self.generic else '.' + self.space}{f'.v{self.count}' * (self.count > 1)}.b{self.width}"
        names = [f"v{k}" for k in range(self.count)]
        stored = ["_" if k == self.gap else "7" if self.uniform_value else name for k, name in enumerate(names)]
        address = f"[{'narrow' if self.narrow else 'wide'}+{self.displacement}]"
        base = "ld.param.u64 base, [memory];" if self.space == "global" else "mov.u64 base, scratch;"

        def point_at(column):
            offset = f"ld.global.u64 wide, [{'offsets' if self.uniform_address else 'own'}+{8 * column}];"
            return f"{offset} add.u64 wide, wide, base; cvt.u32.u64 narrow, wide;"

        return f"""{HEADER}
            .entry k(.param .u64 memory, .param .u64 p_offsets, .param .u64 p_active, .param .u64 p_values) {{
              .reg .b64 base, wide, offsets, own, values, v<4>; .reg .b32 id, block, size, narrow; .reg .pred idle;
              .{"local" if self.space == "local" else "shared"} .align 32 .b8 scratch[{MEMORY_BYTES}];
              mov.u32 id, %tid.x; mov.u32 block, %ctaid.x; mov.u32 size, %ntid.x; mad.lo.u32 id, block, size, id;
              ld.param.u64 own, [p_active]; mad.wide.u32 own, id, 1, own; ld.global.u8 size, [own];
              setp.eq.u32 idle, size, 0; @idle ret;
              ld.param.u64 offsets, [p_offsets]; mad.wide.u32 own, id, 16, offsets;
              ld.param.u64 values, [p_values]; mad.wide.u32 values, id, 32, values;
              ld.global.v4.b64 {{v0, v1, v2, v3}}, [values];
              {base} {f"cvta.{self.space}.u64 base, base;" * self.generic}
              {point_at(0)} st{form} {address}, {{{", ".join(stored)}}};
              {point_at(1)} ld{form} {{{", ".join(names)}}}, {address};
              st.global.v4.b64 [values], {{v0, v1, v2, v3}};
            }}"""

    def run(self):
        """Return the fault's code and message, if any, and all that the kernel could have changed."""
        device, fault = Interpreter(self.text()), None
        host, offsets, values = noise("host", 64).view("u1"), self.offsets.copy(), self.values.copy()
        memory, next_allocation = host[32:][:MEMORY_BYTES], host[256:288]
        memory.flags.writeable = not self.read_only
        pointer = np.uint64(device.memory.add(memory))
        device.memory.add(next_allocation)
        try:
            device.launch("k", self.grid, self.block, pointer, offsets, self.active, values)
        except KernelFault as caught:
            fault = caught.code, str(caught), caught.address
        return fault, host.tobytes(), values.tobytes()


@needs_c
def test_loads_and_stores_in_c_agree_with_numpy(monkeypatch):
    cases, outcomes = [RandomAccess(seed) for seed in range(240)], counted(monkeypatch, "transfer")
    in_c = [case.run() for case in cases]
    monkeypatch.setattr(loops, "transfer", lambda *arguments: False)
    for case, result in zip(cases, in_c, strict=True):
        assert result == case.run(), case.text()
    endings = Counter(fault and fault[0] for fault, _, _ in in_c)
    assert min(endings[None], endings[700], endings[716]) > 10
    assert outcomes[True] > 10 * outcomes[False] > 0


def fma_operands(seed, dtype):
    """Any bits at all, or small multiples of powers of two, whose sums cancel and fall halfway between two numbers."""
    choose, limits = np.random.default_rng(seed), np.finfo(dtype)
    threads = choose.choice([1, 5, 256, 257, 1000])
    lengths = choose.choice([1, threads, threads], 3)
    if seed % 4 == 0:
        anything = [np.frombuffer(choose.bytes(limits.bits // 8 * length), dtype) for length in lengths]
        return [np.where(np.isnan(operand), -0.0, operand).astype(dtype) for operand in anything]
    scale = choose.choice([0, 0, limits.minexp // 2 - 8, limits.maxexp // 2])
    a, b, c = ((1 + choose.integers(-3, 4, n) * limits.eps) * choose.integers(-2, 3, n) for n in lengths)
    apart = choose.choice([0, 1, limits.nmant, limits.nmant + 1, limits.nmant + 2], len(c))
    return [np.ldexp(*each).astype(dtype) for each in ((a, scale), (b, scale - 4), (c, 2 * scale - 4 + apart))]


@needs_c
@pytest.mark.parametrize(("dtype", "general"), [("f4", fma32), ("f8", fma64)])
@np.errstate(all="ignore")
def test_a_fused_multiply_add_in_c_agrees_with_numpy(dtype, general):
    compared = 0
    for seed in range(300):
        operands = fma_operands(seed, dtype)
        expected = general(*operands)
        result = np.empty_like(expected)
        done = loops.multiply_add(result, *operands)
        assert done != np.isnan(expected).any(), seed
        assert not done or result.tobytes() == expected.tobytes(), seed
        compared += done
    assert compared > 250


@needs_c
@pytest.mark.parametrize("thread", [0, 255, 256, 299])
def test_a_nan_or_an_operand_with_gaps_is_left_to_numpy(thread):
    ones, result = np.ones(600, "f4"), np.empty(300, "f4")
    assert loops.multiply_add(result, ones[:300], ones[:1], ones[:300])
    assert not loops.multiply_add(result, ones[::2], ones[:1], ones[:300])
    ones[thread] = np.inf
    assert not loops.multiply_add(result, ones[:300], ones[-1:], -ones[:300])


def test_a_large_launch_does_not_keep_its_temporaries():
    steps, threads = 200, 32768
    chain = " ".join(f"add.u32 r{k + 1}, r{k}, {k};" for k in range(steps))
    device = Interpreter(f"""{HEADER} .entry k(.param .u64 p) {{ .reg .b32 r<{steps + 1}>; .reg .b64 at;
        ld.param.u64 at, [p]; mov.u32 r0, %tid.x; mad.wide.u32 at, r0, 4, at;
        {chain} st.global.u32 [at], r{steps}; }}""")
    out = np.zeros(256, "u4")
    tracemalloc.start()
    device.launch("k", threads // 256, 256, out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (out == np.arange(256) + sum(range(steps))).all()
    assert peak < 20 * 4 * threads


def test_launches_share_only_the_special_registers_that_their_shapes_fix():
    names = ["%tid.x", "%tid.y", "%ntid.x", "%laneid", "%warpid", "%ctaid.x", "%nctaid.x", "%dynamic_smem_size"]
    stores = " ".join(f"mov.u32 r, {name}; st.global.u32 [at+{4 * k}], r;" for k, name in enumerate(names))
    device = Interpreter(f"""{HEADER} .entry k(.param .u64 p) {{ .reg .b32 r, id; .reg .b64 at;
        mad.lo.u32 id, %ctaid.x, %ntid.y, %tid.y; mad.lo.u32 id, id, %ntid.x, %tid.x;
        ld.param.u64 at, [p]; mad.wide.u32 at, id, {4 * len(names)}, at; {stores} }}""")
    choose = random.Random(0)
    for _ in range(60):
        grid, shared = choose.choice([1, 2, 33, 34]), choose.choice([0, 16])
        x, y = choose.choice([(8, 6), (6, 8), (48, 1), (32, 32)])
        out = np.zeros((grid * x * y, len(names)), "u4")
        device.launch("k", grid, (x, y), out, shared=shared)
        block, thread = np.divmod(np.arange(len(out)), x * y)
        expected = np.broadcast_arrays(thread % x, thread // x, x, thread % 32, thread // 32, block, grid, shared)
        assert np.array_equal(out.T, expected), (grid, x, y)


@pytest.mark.parametrize("seed", range(10))
def test_a_vote_is_the_same_whether_or_not_its_mask_is_known_to_be_uniform(seed):
    """A thread exits (0), or votes at one of two instructions that wait for each other (1 and 2)."""
    roles = np.random.default_rng(seed).integers(seed % 2, 2 + seed % 3 // 2, 96).astype("u4")
    for mask in "mov.b32 mask, -1;", "or.b32 mask, role, -1;":
        device = Interpreter(f"""{HEADER} .entry k(.param .u64 p) {{ .reg .b32 role, mask; .reg .b64 at; .reg .pred q;
            ld.param.u64 at, [p]; mad.wide.u32 at, %tid.x, 4, at; ld.global.u32 role, [at]; {mask}
            setp.eq.u32 q, role, 0; @q ret; setp.eq.u32 q, role, 1;
            @q vote.sync.ballot.b32 role, 1, mask; @!q vote.sync.ballot.b32 role, 1, mask;
            st.global.u32 [at], role; }}""")
        out = roles.copy()
        device.launch("k", 1, 96, out)
        voters = np.packbits(roles > 0, bitorder="little").view("u4").repeat(32)
        assert np.array_equal(out, voters * (roles > 0))
