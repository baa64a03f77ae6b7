"""What the names in one function stand for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from faultcuda._errors import Unmodelled
from faultcuda._sim.ptx.batch import CLOCKS, SPECIAL_REGISTERS
from faultcuda._sim.ptx.body import Label, Scope
from faultcuda._sim.ptx.declarations import Variable, lay_out
from faultcuda._sim.ptx.errors import InvalidPtx
from faultcuda._sim.ptx.module import PtxFunction, PtxKernel
from faultcuda._sim.ptx.registers import Reader, Register, Writer
from faultcuda._sim.ptx.scheduler import Segment
from faultcuda._sim.ptx.spaces import RESERVED_SHARED, WINDOWS, Space
from faultcuda._sim.ptx.values import uniform

_OTHER_SPECIAL = r"%(envreg\d+|pm\d(_64)?|reserved_smem_\w+|aggr_smem_size|current_graph_exec)"


class DecodedFunction(NamedTuple):
    """What a caller needs to enter a function."""

    entry: Segment
    symbols: Symbols
    input_writers: list[Writer]


class Symbols:
    """The registers, variables and labels of one function, while it is decoded for one kernel.

    A scalar parameter of a call is a register. One that is a struct lies in the caller's or the callee's frame.
    """

    def __init__(
        self, function: PtxFunction, kernel: PtxKernel, decode_callee: Callable[[PtxFunction], DecodedFunction]
    ) -> None:
        self.function = function
        self.kernel = kernel  # whose launch this is decoded for, and which decides where shared variables lie
        self.decode_callee = decode_callee
        # Keyed by id(), since declarations in different scopes can be equal.
        self.kernel_parameters: dict[int, int] = {}
        if isinstance(function, PtxKernel):
            pairs = zip(function.inputs, function.parameters, strict=True)
            self.kernel_parameters = {id(variable): parameter.offset for variable, parameter in pairs}
        stacked = [variable for _, variable in function.body.variables if self._is_on_stack(variable)]
        offsets, self.frame_bytes = lay_out(stacked)
        self.frame_alignment = max([16, *(variable.alignment for variable in stacked)])
        self._frame_offsets = dict(zip(map(id, stacked), offsets, strict=True))
        self.frame, self.stack_growth, self.carry = Register("u64"), Register("u64"), Register("pred")
        self.frame.outlives_segment = self.stack_growth.outlives_segment = True
        self.segment_at: dict[int, Segment] = defaultdict(Segment)  # by the index of its first statement
        self.written_in_segment: set[Register] = set()  # written earlier in the segment being decoded
        self._registers: dict[tuple[Scope, str], Register] = {}

    def _is_on_stack(self, variable: Variable) -> bool:
        passed = variable.space == Space.PARAM and id(variable) not in self.kernel_parameters
        return variable.space == Space.LOCAL or (passed and variable.is_array)

    def note_read(self, register: Register) -> None:
        """Mark a register as needed after its segment, unless the segment being decoded wrote it first."""
        if register not in self.written_in_segment:
            register.outlives_segment = True

    def register(self, name: str, scope: Scope) -> Register | None:
        if register := self._registers.get((scope, name)):
            return register
        owner, variable = scope.find(name) or (scope, None)
        if not isinstance(variable, Variable) or variable.space not in (Space.REG, Space.PARAM):
            return None
        if variable.is_array or id(variable) in self.kernel_parameters:
            return None
        return self._registers.setdefault((owner, name), Register(variable.ptx_type))

    def variable(self, name: str, scope: Scope) -> Variable | None:
        _, found = scope.find(name) or (scope, self.function.module.declared.get(name))
        return found if isinstance(found, Variable) else None

    def label(self, name: str, scope: Scope) -> Label:
        _, found = scope.find(name) or (scope, None)
        if not isinstance(found, Label):
            raise InvalidPtx(f"there is no label {name}")
        return found

    def window_of(self, name: str, scope: Scope) -> int:
        """Return what must be added to a variable's address to make it generic."""
        variable = self.variable(name, scope)
        return WINDOWS[variable.space] if variable and variable.space in (Space.SHARED, Space.LOCAL) else 0

    def value_of(self, name: str, scope: Scope) -> Reader:
        """Return a function that gives a special register, a function's address, or a variable's in its own space."""
        module, variable = self.function.module, self.variable(name, scope)
        if name in SPECIAL_REGISTERS or name in CLOCKS:
            return lambda regs: regs.own_part(regs.batch.special(name))
        if id(variable) in self._frame_offsets:
            frame, offset = self.frame, uniform(self._frame_offsets[id(variable)])
            return lambda regs: regs[frame] + offset
        if id(variable) in self.kernel_parameters:
            address = uniform(WINDOWS[Space.PARAM] + self.kernel_parameters[id(variable)])
        elif variable and variable.space == Space.SHARED:
            address = uniform(RESERVED_SHARED + self.kernel.shared_layout[0][id(variable)])
        elif variable is module.variables.get(name) is not None or name in module.functions:
            return lambda regs: uniform(regs.batch.launch.addresses[name])
        elif name in module.kernels:
            raise Unmodelled(f"the simulator does not model dynamic parallelism, or any other use of kernel {name}")
        elif variable or name in module.prototypes or re.fullmatch(_OTHER_SPECIAL, name):
            raise Unmodelled(f"the simulator does not model this use of {name}")
        else:
            raise InvalidPtx(f"{name} is not declared")
        return lambda regs: address
