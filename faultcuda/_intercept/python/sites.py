"""Where calls come from. Each distinct stack is described once, so that a repeated call costs one look-up."""

import dis
from dataclasses import replace
from types import CodeType, FrameType

from faultcuda._catalog import Function
from faultcuda._records import Call, id_of_stack
from faultcuda._records.python_frames import stack_of


class CallPath:
    """One function, called from one stack."""

    __slots__ = ("_variants", "call", "codes", "is_hidden", "origin", "released_from")

    def __init__(self, call: Call, codes: tuple[CodeType, ...] = (), origin: "CallPath | None" = None) -> None:
        self.call = call
        self.origin = origin or self
        self.is_hidden = False
        self.released_from: CallPath | None = None
        self.codes = codes  # Their addresses are the site's key, so they must not be reused.
        self._variants: dict[str | None, CallPath] = {}

    def failed(self, error: str) -> "CallPath":
        if error not in self._variants:
            self._variants[error] = CallPath(replace(self.call, error=error), origin=self.origin)
        return self._variants[error]

    def hidden(self) -> "CallPath":
        """For a call that is no part of the run."""
        if "" not in self._variants:
            self._variants[""] = CallPath(self.call)
            self._variants[""].is_hidden = True
        return self._variants[""]

    def of_null(self) -> "CallPath":
        """Freeing null is no release."""
        if None not in self._variants:
            self._variants[None] = CallPath(replace(self.call, family=None, resource=""))
        return self._variants[None]


class Bounds:
    """How far up a stack is read."""

    def __init__(self) -> None:
        self.whole = False
        self.runner: CodeType | None = None
        """The test runner's frames begin here."""
        self.collector: FrameType | None = None
        """The frame that the cycle collector interrupted, which has no part in what the collector releases."""
        self.first_calls: list[Call] | None = None
        """If it is a list, it gets each stack's first call, whether or not any watch is open."""


class CallPaths:
    """The sites of one function. A frame is keyed by the address of its current instruction."""

    def __init__(self, function: Function, bounds: Bounds) -> None:
        self._function = function
        self._bounds = bounds
        self._known: dict[tuple[int, ...], CallPath] = {}
        self._latest: dict[tuple[int, ...], CallPath] = {}

    def locate(self, frame: FrameType) -> CallPath:
        """By the nearest four frames, unless whole stacks are needed. Every call comes this way, so it is unrolled."""
        if self._bounds.whole or (b := frame.f_back) is None or (c := b.f_back) is None or (d := c.f_back) is None:
            return self.locate_whole(frame)
        offsets = frame.f_lasti, b.f_lasti, c.f_lasti, d.f_lasti
        if site := self._latest.get(offsets):
            first, second, third, fourth = site.codes
            if first is frame.f_code and second is b.f_code and third is c.f_code and fourth is d.f_code:
                return site
        site = self._site_of([frame, b, c, d])
        if all(each.vendor for each in site.call.stack):
            return self.locate_whole(frame)
        self._latest[offsets] = site
        return site

    def locate_whole(self, frame: FrameType | None) -> CallPath:
        frames = []
        runner, collector = self._bounds.runner, self._bounds.collector
        while frame is not None and frame is not collector and frame.f_code is not runner:
            frames.append(frame)
            frame = frame.f_back
        return self._site_of(frames)

    def _site_of(self, frames: list[FrameType]) -> CallPath:
        key = tuple([id(each.f_code) + each.f_lasti for each in frames])
        return self._known.get(key) or self._known.setdefault(key, self._describe(frames))

    def _describe(self, frames: list[FrameType]) -> CallPath:
        function = self._function
        stack = stack_of((frame, frame.f_lineno) for frame in frames)
        kind = function.acquires or function.releases
        call = Call(function.name, function.family, stack, id_of_stack(function.name, stack), kind.name if kind else "")
        if self._bounds.first_calls is not None:
            self._bounds.first_calls.append(call)
        return CallPath(call, tuple(frame.f_code for frame in frames))


def discards_status(frame: FrameType) -> bool:
    """Whether the call that the frame is making is a bare statement, or unpacks its status into `_`."""
    ahead = (each for each in dis.get_instructions(frame.f_code) if each.offset > frame.f_lasti)
    step = next((each for each in ahead if each.opname not in ("CALL", "UNPACK_SEQUENCE")), None)
    if step is None:
        return False
    target = step.argval[0] if isinstance(step.argval, tuple) and step.argval else step.argval
    return step.opname == "POP_TOP" or (step.opname.startswith("STORE_") and target == "_")
