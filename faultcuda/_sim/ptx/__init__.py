"""A PTX interpreter that runs all of a launch's threads in lockstep, as NumPy arrays.

    module = parse(text)                          # may be cached and shared between devices
    addresses = {name: allocate(max(v.size, 1)) for name, v in module.variables.items()}
    program = Program(module, addresses, memory)  # writes the variables' initial values
    for _ in program.start("add", grid, block, dynamic_shared_bytes, packed_parameters):
        ...  # the kernel is waiting for the host or another kernel, so let those run

Reading text into statements:
    module.py        the top level: the header, the variables and the functions
    body.py          a function's statements, labels and scopes
    declarations.py  variables, and their layout
    linking.py       several modules as one
Decoding statements into Python closures:
    decoder.py       a function as segments, which are straight runs of instructions
    control_flow.py  the order of the segments
    instructions/    what each instruction does, with operands.py, symbols.py, rounding.py and syscalls.py
Running:
    program.py       loads a module, and cuts a launch into batches of blocks (batch.py)
    scheduler.py     which threads of a batch run next
    registers.py     their registers
    access.py        their loads and stores, in the state spaces of spaces.py
    loops.py         shortcuts in C for loads, stores and fused multiply-adds

A lane is a thread's index in its batch. A value is an array with an element for each running thread (values.py).
"""

from faultcuda._sim.ptx.declarations import Variable
from faultcuda._sim.ptx.errors import InvalidPtx, KernelFault, NewerPtx
from faultcuda._sim.ptx.instructions import modelled_instructions
from faultcuda._sim.ptx.linking import link_modules
from faultcuda._sim.ptx.module import Parameter, PtxKernel, PtxModule
from faultcuda._sim.ptx.program import TIME_LIMIT, Program, parse, predecode, undefined_functions
from faultcuda._sim.ptx.spaces import Memory
from faultcuda._sim.sizes import Dim3

__all__ = [
    "TIME_LIMIT",
    "Dim3",
    "InvalidPtx",
    "KernelFault",
    "Memory",
    "NewerPtx",
    "Parameter",
    "Program",
    "PtxKernel",
    "PtxModule",
    "Variable",
    "link_modules",
    "modelled_instructions",
    "parse",
    "predecode",
    "undefined_functions",
]
