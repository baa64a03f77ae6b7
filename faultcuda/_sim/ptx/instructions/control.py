"""Branches, calls and the stack."""

import numpy as np

from faultcuda._catalog.status import ILLEGAL_ADDRESS, LAUNCH_FAILED
from faultcuda._errors import Unmodelled
from faultcuda._sim.ptx.errors import InvalidPtx, ThreadFault
from faultcuda._sim.ptx.instructions.movement import write_all
from faultcuda._sim.ptx.instructions.table import decodes
from faultcuda._sim.ptx.module import PtxFunction, PtxKernel
from faultcuda._sim.ptx.operands import Instruction
from faultcuda._sim.ptx.registers import Reader, Registers, Writer
from faultcuda._sim.ptx.scheduler import Segment, Terminator, ThreadGroup, fall_through
from faultcuda._sim.ptx.spaces import WINDOWS, Space
from faultcuda._sim.ptx.syscalls import SYSCALLS
from faultcuda._sim.ptx.values import S64, NdArray, uniform
from faultcuda._sim.sizes import MAX_STACK_BYTES

MAX_CALL_DEPTH = 1024


def branch_on(condition: Reader) -> Terminator:
    """Return a terminator that goes to the first successor where the condition holds, and otherwise to the second."""
    return lambda group, segment: group.branch(condition(group.registers), *segment.successors)


def _target(inst: Instruction, label: str) -> Segment:
    return inst.symbols.segment_at[inst.symbols.label(label, inst.statement.scope).statement]


@decodes("bra")
def _branch(inst: Instruction) -> None:
    inst.modifiers.clear()
    inst.terminator, inst.targets = fall_through, [_target(inst, inst.expect_operands(1)[0])]


@decodes("brx")
def _indexed_branch(inst: Instruction) -> None:
    inst.drop_modifiers("idx", "uni")
    operand, table = inst.expect_operands(2)
    index = inst.reader(operand, "u32")
    inst.targets = [_target(inst, label) for label in inst.symbols.label(table, inst.statement.scope).targets]

    def terminator(group: ThreadGroup, segment: Segment) -> None:
        for value, part in group.split_by(index(group.registers)):
            if value >= len(segment.successors):
                raise ThreadFault(ILLEGAL_ADDRESS, f"the branch table has no entry {value}", part.lanes.item(0))
            part.queue_parts([(segment.successors[value], part.lanes)])

    inst.terminator = terminator


@decodes("exit")
def _exit(inst: Instruction) -> None:
    inst.expect_operands(0)
    inst.terminator, inst.targets = lambda group, segment: group.exit(), []


@decodes("trap brkpt")
def _trap(inst: Instruction) -> None:
    def trap(group: ThreadGroup, segment: Segment) -> None:
        raise ThreadFault(LAUNCH_FAILED, "it trapped", group.lanes.item(0))

    inst.terminator, inst.targets = trap, []


@decodes("nanosleep")
def _sleep(inst: Instruction) -> None:
    inst.operation = lambda regs: setattr(regs.batch, "polled", True)


def _parameter_size(inst: Instruction, name: str) -> tuple[int, bool]:
    """Return the size of a call's parameter, and whether it is a struct."""
    variable = inst.symbols.variable(name, inst.statement.scope)
    if not variable and inst.constant(name) is not None:
        raise inst.unmodelled()
    if not variable or variable.space not in (Space.PARAM, Space.REG) or id(variable) in inst.symbols.kernel_parameters:
        raise InvalidPtx(f"{name} is not a parameter")
    return variable.size, variable.is_array


def _struct_bytes(regs: Registers, address: NdArray, size: int) -> tuple[NdArray, NdArray]:
    """Return the index into local memory of each thread's `size` bytes at `address`."""
    if len(address) == 1:
        return regs.lanes, slice(address.item(), address.item() + size)
    return regs.lanes[:, None], address.view(S64)[:, None] + np.arange(size)


def parameter_reader(inst: Instruction, name: str) -> Reader:
    """Return a function that gives a call's parameter: a scalar's value, or a row of a struct's bytes a thread."""
    size, _ = _parameter_size(inst, name)
    if register := inst.register(name):
        return inst.read(register, register.dtype)
    address = inst.reader(name, "u64")
    return lambda regs: regs.batch.local.data[_struct_bytes(regs, address(regs), size)]


def parameter_writer(inst: Instruction, name: str) -> Writer:
    """Return a function that stores what `parameter_reader` gives."""
    size, _ = _parameter_size(inst, name)
    if register := inst.register(name):
        return lambda regs, value: regs.__setitem__(register, value)
    address = inst.reader(name, "u64")
    return lambda regs, value: regs.batch.local.data.__setitem__(_struct_bytes(regs, address(regs), size), value)


@decodes("ret")
def _return(inst: Instruction) -> None:
    inst.take_flag("uni")
    if isinstance(inst.symbols.function, PtxKernel):
        _exit(inst)
        return
    readers = [parameter_reader(inst, result.name) for result in inst.symbols.function.results]

    def terminator(group: ThreadGroup, segment: Segment) -> Segment:
        results = [read(group.registers) for read in readers]
        call = group.leave()
        call.store_results(group.registers, results)
        return call.successors[0]

    inst.terminator, inst.targets = terminator, []


def _stack_top(inst: Instruction) -> Reader:
    """Return a function that gives the first free address of the stack: after the frame and any alloca."""
    frame, grown, size = inst.symbols.frame, inst.symbols.stack_growth, uniform(inst.symbols.frame_bytes)
    return lambda regs: regs[frame] + regs[grown] + size


def _reserve(regs: Registers, top: NdArray, alignment: int, size: NdArray) -> NdArray:
    """Grow each thread's stack by `size` bytes above `top`, and return their address. Raises ThreadFault."""
    start = (top + (alignment - 1)) & uniform(-alignment)
    end = start + np.minimum(size, MAX_STACK_BYTES + 1)
    deepest = end.argmax()
    if end.item(deepest) > MAX_STACK_BYTES:
        raise ThreadFault(ILLEGAL_ADDRESS, f"its stack overflowed {MAX_STACK_BYTES} bytes", regs.lanes.item(deepest))
    regs.batch.local.grow(end.item(deepest))
    return start


@decodes("call")
def _call(inst: Instruction) -> None:
    inst.take_flag("uni")
    operands = list(inst.expect_operands(1, 2, 3, 4))
    results = inst.elements(operands.pop(0)) if operands[0][0] == "(" and operands[1:] else []
    name = operands.pop(0)
    arguments = inst.elements(operands[0]) if operands and operands[0][0] == "(" else []
    signature = [[_parameter_size(inst, each) for each in names] for names in (arguments, results)]
    readers, writers = (
        [parameter_reader(inst, each) for each in arguments],
        [parameter_writer(inst, each) for each in results],
    )
    module, decode_callee, top = inst.symbols.function.module, inst.symbols.decode_callee, _stack_top(inst)
    inst.store_results = lambda regs, values: write_all(regs, writers, values)

    def fits(function: PtxFunction) -> bool:
        return signature == [[(v.size, v.is_array) for v in each] for each in (function.inputs, function.results)]

    def enter(function: PtxFunction, group: ThreadGroup, segment: Segment) -> Segment:
        decoded, caller = decode_callee(function), group.registers
        symbols = decoded.symbols
        if len(group.calls) >= MAX_CALL_DEPTH:
            raise ThreadFault(ILLEGAL_ADDRESS, f"its stack overflowed {MAX_CALL_DEPTH} calls", group.lanes.item(0))
        values, frame = [read(caller) for read in readers], top(caller)
        if symbols.frame_bytes:
            frame = _reserve(caller, frame, symbols.frame_alignment, uniform(symbols.frame_bytes))
        group.enter(segment)
        group.registers[symbols.frame], group.registers[symbols.stack_growth] = frame, _ZERO
        write_all(group.registers, decoded.input_writers, values)
        return decoded.entry

    if inst.register(name):
        address, functions = inst.reader(name, "u64"), dict(enumerate(module.functions.values()))

        def indirect(group: ThreadGroup, segment: Segment) -> None:
            for value, part in group.split_by(address(group.registers)):
                function = functions.get((value - WINDOWS[Space.CODE]) // 16)
                if not function or not fits(function):
                    raise ThreadFault(ILLEGAL_ADDRESS, f"{value:#x} is no function of that type", part.lanes.item(0))
                part.queue_parts([(enter(function, part, segment), part.lanes)])

        inst.terminator = indirect
    elif callee := module.functions.get(name):
        if not fits(callee):
            raise InvalidPtx(f"the arguments are not those of {name}")
        inst.terminator = lambda group, segment: enter(callee, group, segment)
    elif name in SYSCALLS and [(size, False) for size in SYSCALLS[name][1]] == signature[0]:
        syscall = SYSCALLS[name][0]
        inst.operation = lambda regs: write_all(regs, writers, syscall(regs, *(read(regs) for read in readers)))
    elif name in module.prototypes:
        raise Unmodelled(f"the simulator does not model the device function {name}, which the module does not define")
    else:
        raise InvalidPtx(f"{name} is not declared")


_ZERO = uniform(0)


@decodes("alloca", "u64")
def _allocate_on_stack(inst: Instruction) -> None:
    target, size, *rest = inst.expect_operands(2, 3)
    alignment = max(inst.constant(rest[0]) or 8, 8) if rest else 8
    top, read, write, grown = (
        _stack_top(inst),
        inst.reader(size, "u64"),
        inst.writer(target, "u64"),
        inst.symbols.stack_growth,
    )

    def operation(regs: Registers) -> None:
        old = top(regs)
        start = _reserve(regs, old, alignment, read(regs))
        regs[grown] = regs[grown] + (start + read(regs) - old)
        write(regs, start)

    inst.operation = operation


@decodes("stacksave stackrestore", "u64")
def _save_or_restore_stack(inst: Instruction) -> None:
    (operand,), grown = inst.expect_operands(1), inst.symbols.stack_growth
    if inst.name == "stacksave":
        write = inst.writer(operand, "u64")
        inst.operation = lambda regs: write(regs, regs[grown])
    else:
        read = inst.reader(operand, "u64")
        inst.operation = lambda regs: regs.__setitem__(grown, np.minimum(read(regs), regs[grown]))
