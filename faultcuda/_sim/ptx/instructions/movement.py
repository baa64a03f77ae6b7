"""Moves, loads and stores."""

from collections.abc import Callable, Iterable
from math import gcd
from typing import Any

from faultcuda._sim.ptx.access import Access
from faultcuda._sim.ptx.errors import InvalidPtx
from faultcuda._sim.ptx.instructions.table import decodes
from faultcuda._sim.ptx.module import PtxKernel
from faultcuda._sim.ptx.operands import Instruction
from faultcuda._sim.ptx.registers import Reader, Register, Registers, Writer
from faultcuda._sim.ptx.spaces import WINDOWS, Space
from faultcuda._sim.ptx.values import DTYPES, NdArray, join, split, uniform, unsigned

# Constant memory and a kernel's parameters have generic addresses here.
_SPACES = {
    "generic": Space.GENERIC,
    "local": Space.LOCAL,
    **dict.fromkeys(["global", "const"], Space.GLOBAL),
    **dict.fromkeys(["shared", "shared::cta", "shared::cluster"], Space.SHARED),
    **dict.fromkeys(["param", "param::entry", "param::func"], Space.PARAM),
}
_SYNCHRONIZING = ("volatile", "relaxed", "acquire", "release", "acq_rel", "mmio", "cv", "cg")
_HINTS = ("cta", "cluster", "gpu", "sys", "weak", "nc", "ca", "cs", "lu", "wb", "wt", "L1", "L2")


def take_space(inst: Instruction) -> Space:
    """Take the instruction's next state space. Without one, it is generic."""
    return _SPACES[inst.take_one_of(*_SPACES, default="generic")]


def take_cache_hints(inst: Instruction) -> bool:
    """Take the modifiers for caching and ordering, and return whether the access expects other threads' writes.

    They change nothing else, since memory here is sequentially consistent and has no caches.
    """
    if inst.take_flag("L2::cache_hint"):
        inst.operands = inst.operands[:-1]
    synchronizes = any(modifier in _SYNCHRONIZING for modifier in inst.modifiers)
    inst.drop_modifiers(*_SYNCHRONIZING, *_HINTS)
    return synchronizes


def take_vector_length(inst: Instruction) -> int:
    """Take any .v2, .v4 or .v8, and return the number of elements."""
    count = int(inst.take_one_of("v2", "v4", "v8", default="v1")[1])
    if count * DTYPES[inst.type].itemsize > 32 or inst.type == "pred":
        raise InvalidPtx("there is no such access")
    return count


@decodes("mov")
def _move(inst: Instruction) -> None:
    target, source = inst.expect_operands(2)
    if "{" not in (target[0], source[0]):
        variable = inst.symbols.variable(source, inst.statement.scope) if source[0] != "%" else None
        if variable and variable.space == Space.PARAM and inst.register(source):  # the address of a function's scalar
            raise inst.unmodelled()
        inst.compute(lambda a: a, inst.type, inst.type)
        return
    parts = inst.elements(target if target[0] == "{" else source)
    part = f"b{8 * DTYPES[inst.type].itemsize // max(len(parts), 1)}"
    if len(parts) not in (1, 2, 4) or part not in DTYPES:
        raise InvalidPtx(f"cannot divide a .{inst.type} into {len(parts)}")
    if source[0] == "{":
        readers, write = [inst.reader(each, part) for each in parts], inst.writer(target, inst.type)
        inst.operation = lambda regs: write(regs, join([read(regs) for read in readers]))
    else:
        read, writers = inst.reader(source, inst.type), [inst.writer(each, part) for each in parts]
        inst.operation = lambda regs: write_all(regs, writers, split(read(regs), DTYPES[part]))


def write_all(regs: Registers, writers: list[Writer], values: Iterable[NdArray]) -> None:
    for write, value in zip(writers, values, strict=False):
        write(regs, value)


def _memory_operand(inst: Instruction, operand: str, space: Space, count: int, alignment: int) -> tuple[Access, Reader]:
    if space == Space.PARAM:  # by its address: a kernel's own parameters, or a struct in a frame
        variable = inst.symbols.variable(inst.split_address(operand)[0], inst.statement.scope)
        in_frame = variable.space == Space.PARAM if variable else False
        space = Space.LOCAL if in_frame or not isinstance(inst.symbols.function, PtxKernel) else Space.GLOBAL
    base, displacement = inst.base_and_displacement(operand, space)
    writes = inst.name == "st"
    return Access(space, DTYPES[inst.type], count, writes=writes, alignment=alignment, displacement=displacement), base


def _scalar_parameter(inst: Instruction, operand: str, size: int) -> tuple[Register, int] | None:
    """Return the register behind a call's parameter and the offset into it, or None if the operand is not one."""
    name, offset = inst.split_address(operand)
    variable, register = inst.symbols.variable(name, inst.statement.scope), inst.register(name)
    if not (variable and register and variable.space == Space.PARAM):
        return None
    if not 0 <= offset <= variable.size - size or offset % size:
        raise InvalidPtx(f"the access is outside {name}")
    return register, offset


def _partial_load(whole: Access, size: int) -> Callable[..., list[NdArray]]:
    """Return a load that reads only the first `size` bytes of `whole`, and gives zeros for the rest."""
    unit = unsigned(gcd(size, whole.dtype.itemsize))
    start = Access(whole.space, unit, size // unit.itemsize, alignment=whole.size, displacement=whole.displacement)
    rest, step = [uniform(0, unit)] * ((whole.size - size) // unit.itemsize), whole.dtype.itemsize // unit.itemsize

    def load(*where: Any) -> list[NdArray]:
        parts = start.load(*where) + rest
        return [join(parts[first : first + step]) for first in range(0, len(parts), step)]

    return load


@decodes("ld ldu")
def _load(inst: Instruction) -> None:
    space, count, polls = take_space(inst), take_vector_length(inst), take_cache_hints(inst)
    target, source = inst.expect_operands(2)
    dtype, writers = DTYPES[inst.type], [inst.writer(each, inst.type) for each in inst.elements(target, count)]
    size = count * dtype.itemsize
    name, offset = inst.split_address(source)
    variable = inst.symbols.variable(name, inst.statement.scope) if space == Space.PARAM else None
    if variable and id(variable) in inst.symbols.kernel_parameters:
        if not 0 <= offset <= variable.size - size:
            raise InvalidPtx(f"the access is outside {name}")
        start = inst.symbols.kernel_parameters[id(variable)] + offset
        places = [(write, start + k * dtype.itemsize) for k, write in enumerate(writers)]

        def load_parameter(regs: Registers) -> None:
            for write, place in places:
                write(regs, regs.batch.launch.parameters[place : place + dtype.itemsize].view(dtype))

        inst.operation = load_parameter
    elif variable and (scalar := _scalar_parameter(inst, source, size)):
        read, first = inst.read(scalar[0], scalar[0].dtype), offset // dtype.itemsize
        if size == variable.size and count == 1:
            inst.operation = lambda regs: writers[0](regs, read(regs))
        else:
            inst.operation = lambda regs: write_all(regs, writers, split(read(regs), dtype)[first:])
    else:
        access, address = _memory_operand(inst, source, space, count, size)
        fetch = (
            _partial_load(access, inst.statement.used_bytes) if 0 < inst.statement.used_bytes < size else access.load
        )

        def load(regs: Registers) -> None:
            values = fetch(regs.batch, regs.lanes, address(regs))
            if count == 1:
                writers[0](regs, values[0])
            else:
                write_all(regs, writers, values)
            regs.batch.polled |= polls

        inst.operation = load


def _skipped_element(regs: Registers) -> NdArray:
    return None


@decodes("st")
def _store(inst: Instruction) -> None:
    space, count, _ = take_space(inst), take_vector_length(inst), take_cache_hints(inst)
    target, source = inst.expect_operands(2)
    elements = inst.elements(source, count)
    readers = [
        _skipped_element if each == "_" and space != Space.PARAM else inst.reader(each, inst.type) for each in elements
    ]
    size = count * DTYPES[inst.type].itemsize
    if space == Space.PARAM and (scalar := _scalar_parameter(inst, target, size)):
        _store_in_register(inst, readers, size, *scalar)
    else:
        while readers[1:] and readers[-1] is _skipped_element:
            readers.pop()
        access, address = _memory_operand(inst, target, space, len(readers), size)
        inst.operation = lambda regs: access.store(
            regs.batch, regs.lanes, address(regs), [read(regs) for read in readers]
        )


def _store_in_register(inst: Instruction, readers: list[Reader], size: int, register: Register, offset: int) -> None:
    if size == register.dtype.itemsize and len(readers) == 1:
        inst.operation = lambda regs: regs.__setitem__(register, readers[0](regs))
    else:
        old, dtype = inst.read(register, unsigned(register.dtype.itemsize)), unsigned(register.dtype.itemsize)
        kept = ~uniform((1 << 8 * size) - 1 << 8 * offset, dtype)
        inst.operation = lambda regs: regs.__setitem__(
            register, old(regs) & kept | join([read(regs) for read in readers]).astype(dtype) << 8 * offset
        )
    inst.written.append(register)


@decodes("cvta", "u64")
def _convert_address(inst: Instruction) -> None:
    to_space, space = inst.take_flag("to"), take_space(inst)
    if space == Space.PARAM and not isinstance(inst.symbols.function, PtxKernel):
        space = Space.LOCAL
    window = WINDOWS[space] if space in (Space.SHARED, Space.LOCAL) else 0
    shift = uniform(-window if to_space else window)
    inst.compute((lambda a: a + shift) if window else (lambda a: a), "u64", "u64")


@decodes("isspacep")
def _is_in_space(inst: Instruction) -> None:
    constant, space = "const" in inst.modifiers, take_space(inst)
    if constant or space == Space.GENERIC:
        raise inst.unmodelled()
    if space == Space.GLOBAL:
        inst.compute(
            lambda a: (a >> 32 != WINDOWS[Space.SHARED] >> 32) & (a >> 32 != WINDOWS[Space.LOCAL] >> 32), "pred", "u64"
        )
    else:
        inst.compute(lambda a: a >> 32 == WINDOWS[space] >> 32, "pred", "u64")


@decodes("membar fence prefetch prefetchu applypriority discard griddepcontrol pmevent")
def _no_effect(inst: Instruction) -> None:
    inst.modifiers.clear()


@decodes("createpolicy")
def _cache_policy(inst: Instruction) -> None:
    inst.modifiers.clear()
    write = inst.writer(inst.expect_operands(1, 2, 3, 4)[0], "b64")
    inst.operation = lambda regs: write(regs, uniform(0))
