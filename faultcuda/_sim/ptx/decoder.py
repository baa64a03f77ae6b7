"""Decodes a kernel, and each function when it is first called, into segments."""

from faultcuda._errors import Unmodelled
from faultcuda._sim.ptx.body import Statement
from faultcuda._sim.ptx.control_flow import order_segments
from faultcuda._sim.ptx.errors import InvalidPtx
from faultcuda._sim.ptx.instructions import decode
from faultcuda._sim.ptx.instructions.control import branch_on, parameter_writer
from faultcuda._sim.ptx.module import PtxFunction, PtxKernel
from faultcuda._sim.ptx.operands import Instruction
from faultcuda._sim.ptx.scheduler import Segment
from faultcuda._sim.ptx.symbols import DecodedFunction, Symbols


class DecodedKernel:
    """A kernel's code. It holds no address of any device, so it serves every load of its module."""

    def __init__(self, kernel: PtxKernel) -> None:
        self.kernel = kernel
        self.segments: list[Segment] = []  # a segment's order is its index here
        self._functions: dict[PtxFunction, DecodedFunction] = {}
        self.main = self.function(kernel)

    def function(self, function: PtxFunction) -> DecodedFunction:
        """Return the function's code, decoding it the first time. Raises InvalidPtx."""
        if function not in self._functions:
            decoded = _FunctionDecoder(Symbols(function, self.kernel, self.function)).decode_body()
            for segment in order_segments(decoded.entry):
                segment.order = len(self.segments)
                self.segments.append(segment)
            self._functions[function] = decoded
        return self._functions[function]

    def decode_all(self) -> None:
        for function in self.kernel.reachable_functions:
            self.function(function)


class _FunctionDecoder:
    """Adds one function's statements to segments, one by one."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self._segment = Segment()  # the one that is being filled

    def decode_body(self) -> DecodedFunction:
        symbols, function, entry = self.symbols, self.symbols.function, self._segment
        final_return = Statement("", "ret", "", function.body.scope, "")
        for index, statement in enumerate([*function.body.statements, final_return]):
            if index in function.body.branch_targets:
                self._continue_in(symbols.segment_at[index])
            try:
                self._add(statement)
            except InvalidPtx as error:
                raise InvalidPtx(f"in {function.name}: {error}, in `{statement}`") from None
        inputs = [] if isinstance(function, PtxKernel) else function.inputs
        writers = [parameter_writer(Instruction(final_return, symbols), each.name) for each in inputs]
        return DecodedFunction(entry, symbols, writers)

    def _continue_in(self, segment: Segment, successors: list[Segment] | None = None) -> None:
        """End the current segment and start filling `segment`, which by default is its one successor."""
        self._segment.successors = [segment] if successors is None else successors
        self._segment = segment
        self.symbols.written_in_segment = set()

    def _add(self, statement: Statement) -> None:
        """Decode a statement. One with a guard predicate becomes a branch around the instruction."""
        instruction = Instruction(statement, self.symbols)
        if not statement.guard:
            self._append(instruction)
            return
        self._segment.terminator = branch_on(instruction.reader("".join(statement.guard.split()), "pred"))
        self._segment.terminator_statement, self._segment.terminator_registers = statement, instruction.used
        guarded, after = Segment(), Segment()
        if instruction.name == "bra":
            decode(instruction)
            self._continue_in(after, [*(instruction.targets or []), after])
        else:
            self._continue_in(guarded, [guarded, after])
            self._append(instruction)
            self._continue_in(after)

    def _append(self, instruction: Instruction) -> None:
        """Decode an instruction into the current segment, and end the segment if it is a terminator."""
        segment = self._segment
        try:
            decode(instruction)
        except Unmodelled as refusal:  # which matters only if a thread comes here
            message = str(refusal)

            def refuse(*_: object) -> None:
                raise Unmodelled(message)

            instruction.terminator, instruction.targets = refuse, []
        self.symbols.written_in_segment.update(instruction.written)
        if instruction.terminator:
            segment.terminator, segment.terminator_statement = instruction.terminator, instruction.statement
            segment.terminator_registers = instruction.used
            if instruction.store_results:
                segment.store_results = instruction.store_results
            self._continue_in(Segment(), instruction.targets)
        elif instruction.operation:
            segment.operations.append(instruction.operation)
            segment.statements.append(instruction.statement)
            segment.registers_used.append(instruction.used)
