"""A module's top level: its header, variables and functions. Bodies are read when they are first needed."""

import math
import re
from functools import cached_property
from typing import NamedTuple

from faultcuda._errors import Unmodelled
from faultcuda._sim.ptx.body import Body
from faultcuda._sim.ptx.declarations import IDENTIFIER, Variable, lay_out, parse_declaration
from faultcuda._sim.ptx.errors import InvalidPtx, NewerPtx
from faultcuda._sim.ptx.spaces import Space
from faultcuda._sim.ptx.values import parse_integer
from faultcuda._sim.sizes import Dim3, round_up
from faultcuda._sim.targets import DIRECTIVE, Target

_NEWEST_MAJOR_VERSION = 9
_FILE = re.compile(r'\.file\s+(\d+)\s+"([^"\n]*)"')
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(used_bytes_mask \w+)"|"[^"\n]*"?', re.DOTALL)
HEADER = re.compile(
    rf"\s*\.version\s+(\d{{1,3}})\.(\d{{1,3}})\s+{DIRECTIVE}(?:\s*,\s*\w+)*"
    r"(?:\s+\.address_size\s+(32|64)\b)?"
)
# A group is repeated as (?>(?:...)*), because Python before 3.11.5 mismatches a possessive repeat of one.
_ITEM = re.compile(
    rf"""\s*+(?: \.file\s[^\n]* | \.section\s[^{{]*+\{{[^}}]*+\}} | \.pragma\s*; | (?P<end>\Z)
               | \.alias\s+(?P<alias>{IDENTIFIER})\s*,\s*(?P<aliased>{IDENTIFIER})\s*;
               | (?>(?:\.(?P<linkage>visible|extern|weak)\s+)*)
                 \.(?P<kind>entry|func)\b \s*+ (?:\.attribute\s*\([^;{{]*?\)\)\s*)?
                 (?:\((?P<results>[^)]*+)\))? \s*+ (?P<name>{IDENTIFIER}) \s*+ (?:\((?P<parameters>[^)]*+)\))?
                 (?P<tuning>(?>(?:\s*+\.pragma\s*;|\s*+\.(?!visible|extern|weak|func|entry)\w+[\d\s,]*+)*))
                 \s*(?P<open>[{{;])
               | (?P<variable>\.[^;]*+);)""",
    re.VERBOSE,
)
_BRACE = re.compile("[{}]")
_PUBLIC = re.compile(r"\.(visible|extern|weak|common)\b")


def without_comments(text: str) -> str:
    """Return the text without comments and strings. The pragma used_bytes_mask stays, without its quotes."""
    return _COMMENT_OR_STRING.sub(r" \1", text)


class Parameter(NamedTuple):
    offset: int
    size: int


class PtxFunction:
    """A .func or an .entry. Its body is parsed when it is first needed."""

    def __init__(self, module: "PtxModule", header: re.Match[str], text: str) -> None:
        self.module = module
        self.name: str = header["name"]
        self.inputs = _parameters(header["parameters"])
        self.results = _parameters(header["results"])
        self.is_weak = header["linkage"] == "weak"
        self.text = text

    @cached_property
    def body(self) -> Body:
        try:
            return Body(self.text, self.inputs + self.results)
        except InvalidPtx as error:
            raise InvalidPtx(f"in {self.name}: {error}") from None


class PtxKernel(PtxFunction):
    """An .entry. Whoever launches it must enforce `max_threads` and `required_block`, like every launch limit."""

    def __init__(self, module: "PtxModule", header: re.Match[str], text: str) -> None:
        super().__init__(module, header, text)
        offsets, self.parameter_bytes = lay_out(self.inputs)
        self.parameters = [Parameter(offset, each.size) for offset, each in zip(offsets, self.inputs, strict=True)]
        bound = _dimensions(header["tuning"], "maxntid")
        self.max_threads = math.prod(bound) if bound else None
        self.required_block = _dimensions(header["tuning"], "reqntid")
        self.cluster = _dimensions(header["tuning"], "reqnctapercluster")

    @cached_property
    def reachable(self) -> dict[str, PtxFunction | Variable]:
        """By name, the kernel and the functions and module variables that it uses, directly or not."""
        found: dict[str, PtxFunction | Variable] = {self.name: self}
        pending: list[PtxFunction | Variable] = [self]
        while pending:
            user = pending.pop()
            for name in sorted(user.body.names_used if isinstance(user, PtxFunction) else user.names_used):
                used = self.module.functions.get(name) or self.module.declared.get(name)
                if used and name not in found:
                    found[name] = used
                    pending.append(used)
        return found

    @cached_property
    def reachable_functions(self) -> list[PtxFunction]:
        """The kernel itself, and each function that it can call."""
        return [each for each in self.reachable.values() if isinstance(each, PtxFunction)]

    @cached_property
    def uses_reserved_shared(self) -> bool:
        """Whether it uses the shared memory below a block's own, as cooperative groups do."""
        return any("%reserved_smem_offset_1" in each.body.names_used for each in self.reachable_functions)

    @cached_property
    def bytes_per_thread(self) -> int:
        """About how much a thread's registers and stack take."""
        functions = self.reachable_functions
        variables = [variable for function in functions for _, variable in function.body.variables]
        private = sum(
            each.size * (each.numbered or 1)
            for each in variables
            if each.space in (Space.REG, Space.LOCAL, Space.PARAM)
        )
        may_recurse = any(each.name in each.body.names_used or ".callprototype" in each.text for each in functions)
        return private * (64 if may_recurse else 1)

    def _variables_in(self, space: Space) -> list[Variable]:
        outer = [each for name, each in self.module.declared.items() if name in self.reachable]
        inner = [variable for function in self.reachable_functions for _, variable in function.body.variables]
        return [variable for variable in outer + inner if variable.space == space]

    @cached_property
    def shared_layout(self) -> tuple[dict[int, int], int]:
        """The offset of each shared variable, by its id(), and that of dynamic shared memory."""
        variables = self._variables_in(Space.SHARED)
        static = [variable for variable in variables if not variable.extern]
        offsets, end = lay_out(static)
        end = round_up(end, max((variable.alignment for variable in variables if variable.extern), default=1))
        return dict.fromkeys(map(id, variables), end) | dict(zip(map(id, static), offsets, strict=True)), end

    @property
    def shared_bytes(self) -> int:
        """The size of its static shared memory."""
        return self.shared_layout[1]

    @cached_property
    def local_bytes(self) -> int:
        return lay_out(self._variables_in(Space.LOCAL))[1]


class PtxModule:
    """The top level of a PTX text. Making one raises InvalidPtx or Unmodelled."""

    def __init__(self, text: str) -> None:
        self.files: dict[str, str] = dict(_FILE.findall(text))
        text = without_comments(text)
        header = HEADER.match(text)
        if not header:
            raise InvalidPtx("PTX must start with .version and .target")
        if int(header[1]) > _NEWEST_MAJOR_VERSION:
            raise NewerPtx(f"PTX {header[1]}.{header[2]} is not supported")
        self.target = Target(int(header[3]), header[4])
        self.kernels: dict[str, PtxKernel] = {}
        self.functions: dict[str, PtxFunction] = {}
        self.prototypes: set[str] = set()
        self.declared: dict[str, Variable] = {}
        self.private: set[str] = set()  # the names that other modules cannot link to
        self._read(text, header.end())
        if header[5] == "32":
            raise Unmodelled("the simulator does not model 32-bit addresses (.address_size 32)")
        # The variables that whoever loads the module must allocate.
        self.variables = {
            name: each for name, each in self.declared.items() if each.space in (Space.GLOBAL, Space.CONST)
        }

    def _read(self, text: str, position: int) -> None:
        while (item := _ITEM.match(text, position)) and item["end"] is None:
            position = item.end()
            if item["variable"]:
                self._declare(item["variable"])
            elif item["alias"] and item["aliased"] in self.functions:
                self.functions[item["alias"]] = self.functions[item["aliased"]]
            elif item["open"] == ";":
                self.prototypes.add(item["name"])
            elif item["open"]:
                position = self._define(item, text)
        if not item:
            rest = text[position:].lstrip()
            line = text.count("\n", 0, len(text) - len(rest)) + 1
            raise InvalidPtx(f"line {line}: syntax error near {rest.splitlines()[0][:60]!r}")

    def _declare(self, text: str) -> None:
        for variable in parse_declaration(text):
            if not (variable.extern and variable.name in self.declared):
                self.declared[variable.name] = variable
            if not _PUBLIC.match(text):
                self.private.add(variable.name)

    def _define(self, header: re.Match[str], text: str) -> int:
        """Add the function that starts with `header`, and return the position after its closing brace."""
        name, depth = header["name"], 1
        earlier = self.kernels.get(name) or self.functions.get(name)
        if earlier and not earlier.is_weak and header["linkage"] != "weak":
            raise InvalidPtx(f"{name} is defined twice")
        if not header["linkage"] and header["kind"] == "func":
            self.private.add(name)
        for brace in _BRACE.finditer(text, header.end()):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                body = text[header.end() : brace.start()]
                if earlier and not earlier.is_weak:
                    return brace.end()
                if header["kind"] == "entry":
                    self.kernels[name] = PtxKernel(self, header, body)
                else:
                    self.functions[name] = PtxFunction(self, header, body)
                return brace.end()
        raise InvalidPtx(f"the text ends inside {name}: it is truncated")


def _parameters(text: str | None) -> list[Variable]:
    return [parse_declaration(part)[0] for part in text.split(",")] if text and text.strip() else []


def _dimensions(tuning: str, directive: str) -> Dim3 | None:
    """Return the numbers of a directive such as `.maxntid 256, 1, 1`, or None if the kernel has none."""
    match = re.search(rf"\.{directive}\s([\d\s,]+)", tuning) if directive in tuning else None
    if not match:
        return None
    x, y, z, *_ = *(parse_integer(part.strip()) for part in match[1].split(",")), 1, 1
    return x, y, z
