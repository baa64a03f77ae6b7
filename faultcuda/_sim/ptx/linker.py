"""Decodes a kernel, and each function when it is first called, into segments."""

from __future__ import annotations

from functools import cached_property

from faultcuda._errors import Unmodelled
from faultcuda._sim.ptx.body import Statement
from faultcuda._sim.ptx.faults import InvalidPtx
from faultcuda._sim.ptx.flow import Segment, arrange
from faultcuda._sim.ptx.instructions import decode
from faultcuda._sim.ptx.instructions.control import conditional, parameter_writer
from faultcuda._sim.ptx.module import Function, Kernel
from faultcuda._sim.ptx.operands import Instruction
from faultcuda._sim.ptx.symbols import Symbols


class Executable:
    """A kernel's code. It holds no address of any device, so it serves every load of its module."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel: Kernel = kernel
        self.segments: list[Segment] = []  # a segment's order is its index here
        self._routines: dict[Function, Routine] = {}
        self._functions = [each for each in kernel.reachable.values() if isinstance(each, Function)]
        self.uses_reserved_shared = any("%reserved_smem_offset_1" in each.body.mentions for each in self._functions)
        self.main = self.routine(kernel)

    def routine(self, function: Function) -> Routine:
        if function not in self._routines:
            self._routines[function] = Routine(function, self)
        return self._routines[function]

    def decode_all(self) -> None:
        for function in self._functions:
            self.routine(function)

    @cached_property
    def bytes_per_thread(self) -> int:
        """About how much a thread's registers and stack take."""
        variables = [variable for function in self._functions for _, variable in function.body.variables]
        private = sum(each.size * (each.numbered or 1) for each in variables if each.space in ("reg", "local", "param"))
        may_recurse = any(each.name in each.body.mentions or ".callprototype" in each.text for each in self._functions)
        return private * (64 if may_recurse else 1)


class Routine:
    """One decoded function."""

    def __init__(self, function: Function, executable: Executable) -> None:
        self.symbols = symbols = Symbols(function, executable)
        self.frame_bytes = symbols.frame_bytes
        body = function.body
        last = Statement("", "ret", "", body.scope, "")
        statements = [*body.statements, last]
        self.entry = self._segment = Segment()
        for index, statement in enumerate(statements):
            if index in body.branch_targets:
                self._continue_in(symbols.segment_at[index])
            try:
                self._add(statement)
            except InvalidPtx as error:
                raise InvalidPtx(f"in {function.name}: {error}, in `{statement}`") from None
        if not isinstance(function, Kernel):
            self.inputs = [parameter_writer(Instruction(last, symbols), each.name) for each in function.inputs]
        for segment in arrange(self.entry):
            segment.order = len(executable.segments)
            executable.segments.append(segment)

    def _continue_in(self, segment: Segment, successors: list[Segment] | None = None) -> None:
        self._segment.successors = [segment] if successors is None else successors
        self._segment = segment
        self.symbols.fresh = set()

    def _add(self, statement: Statement) -> None:
        """A guarded instruction becomes a branch around it."""
        instruction = Instruction(statement, self.symbols)
        if not statement.guard:
            self._append(instruction)
            return
        self._segment.ending = conditional(instruction.reader("".join(statement.guard.split()), "pred"))
        self._segment.last = statement
        guarded, after = Segment(), Segment()
        if instruction.name == "bra":
            decode(instruction)
            self._continue_in(after, [*(instruction.targets or []), after])
        else:
            self._continue_in(guarded, [guarded, after])
            self._append(instruction)
            self._continue_in(after)

    def _append(self, instruction: Instruction) -> None:
        segment = self._segment
        try:
            decode(instruction)
        except Unmodelled as refusal:  # which matters only if a thread comes here
            message = str(refusal)

            def refuse(*_: object) -> None:
                raise Unmodelled(message)

            instruction.ending, instruction.targets = refuse, []
        self.symbols.fresh.update(instruction.written)
        if instruction.ending:
            segment.ending, segment.last = instruction.ending, instruction.statement
            if instruction.receive:
                segment.receive = instruction.receive
            self._continue_in(Segment(), instruction.targets)
        elif instruction.operation:
            segment.operations.append(instruction.operation)
            segment.statements.append(instruction.statement)
