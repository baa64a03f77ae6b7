"""Reading what C recorded: in this process's memory, or in the file that another process left."""

import ctypes
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from faultcuda._catalog import KINDS, Effect, describe, status, status_error
from faultcuda._errors import FaultcudaError, InternalError
from faultcuda._faults import parse_spec
from faultcuda._isolation import died_of
from faultcuda._records import (
    BadRelease,
    Call,
    ChildProcess,
    Firing,
    Hazard,
    Reached,
    RealError,
    Run,
    ScopedFault,
    Stack,
)

from .described_stacks import describe_all
from .layout import struct
from .runtime_queries import is_runtime_query
from .stacks import RawFrame, is_pooled
from .symbols import demangle

_REWRITTEN = "the copy queued at {0} had not run when the host wrote to its source, before the call at {1}"
_OVERTAKEN = "the work queued at {0} had not run by the call at {1}, in another stream, which may use the same memory"
_STATIC_COPY = (
    "{0} is linked statically into {1}, so its calls cannot be failed, and count as not covered. Link it with -l{2}."
)
_HELD = "work ran late, and the last to do so was queued at {0}"


def merge(parts: Iterable[Reached]) -> list[Reached]:
    """Sites that differ only in their process, their kernel or frames that are left out are one stack."""
    merged: dict[tuple[str, str | None, int], Reached] = {}
    for part in parts:
        key = part.call.stack_id, part.call.family, part.call.test
        before = merged.get(key) or Reached(part.call, 0)
        count, after_fault = before.count + part.count, before.after_fault + part.after_fault
        merged[key] = Reached(before.call, count, part.released_from or before.released_from, after_fault)
    return list(merged.values())


class Trace:
    def __init__(self, address: int, owner: ctypes.Array[ctypes.c_char] | None = None) -> None:
        self.head = struct("trace").from_buffer(owner) if owner else struct("trace").from_address(address)
        self._shift = address - self.head.address
        self._frames: dict[int, RawFrame] = {}
        self._stacks: dict[int, tuple[RawFrame, ...]] = {}
        self._calls: dict[int, Call] = {}
        self.first_test = 0

    @classmethod
    def load(cls, path: Path) -> "Trace":
        size = ctypes.sizeof(struct("trace"))
        buffer = ctypes.create_string_buffer(path.read_bytes().ljust(size, b"\0"))
        trace = cls(ctypes.addressof(buffer), buffer)
        if trace.head.lost or not size <= trace.head.used <= len(buffer):
            cause = os.strerror(trace.head.lost) if trace.head.lost else "it is cut short"
            raise InternalError(
                f"the trace in {path.parent} is incomplete ({cause}). Free some space there, or point TMPDIR elsewhere."
            )
        return trace

    def summarize(self, with_survivors: bool = False) -> Run:
        log = self.head.log
        if self.head.lost:
            return Run(internal_errors=[f"the native shim stopped watching CUDA calls: {os.strerror(self.head.lost)}"])
        sites = dict(self._chain("site", log.reached, "reached_before"))
        self._describe([site for site in sites if site not in self._calls])
        sites = {p: s for p, s in sites.items() if not (s.may_be_runtime_query and self._is_runtime_query(p))}
        reached = merge(self._reached(p, s) for p, s in reversed(sites.items()))
        return Run(
            reached=reached,
            notes=list(dict.fromkeys(note for each in reached if (note := self._note_on(each.call)))),
            scoped_faults=self._scoped_faults(),
            fired=self._fired(),
            timeline=self._timeline(),
            survivors=self.survivors() if with_survivors else [],
            retired=log.retired[: log.retirements],
            bad_releases=[self._bad_release(each) for each in log.bad[: log.bad_releases]],
            open_captures=self.open_captures(),
            ending_stack=self.stack(log.crash),
            real_errors=[
                RealError(self._event(each.event), bool(each.after_fault))
                for each in log.real_errors[: log.real_error_count]
                if each.event.site in sites
            ],
            hazards=list(self._hazards()),
            left_error=status_error(log.left_error).name if log.left_error else "",
        )

    def as_child(self) -> ChildProcess:
        log, inherits = self.head.log, bool(self.head.has_inherited_cuda)
        errors = (each.event for each in log.real_errors[: log.real_error_count]) if inherits else ()
        return ChildProcess(
            ending=died_of(log.crash_signal) if log.crash_signal else "",
            ending_stack=self.stack(log.crash),
            fired=self._fired(),
            has_inherited_cuda=inherits,
            refused_calls=[self._event(event) for event in errors if event.status == status.NOT_INITIALIZED],
        )

    def arguments(self) -> tuple[str, ...]:
        start = ctypes.addressof(self.head) + type(self.head).arguments.offset
        return tuple(os.fsdecode(ctypes.string_at(start, self.head.arguments_size)).split("\0")[:-1])

    def resources(self) -> list[Any]:
        """The live ones, newest first."""
        return [each for _, each in self._chain("resource", self.head.newest_resource, "older") if each.count]

    def captures(self) -> list[Any]:
        return [each for each in self._own() if Effect.begins_capture in describe(self._name(each.site)).effects]

    def open_captures(self) -> list[Call]:
        return [self._acquisition(each) for each in self.captures()]

    def calls_since(self, events: int, real_errors: int) -> list[Call]:
        """Return the calls that were noted after the log held that many of each."""
        log, length = self.head.log, len(self.head.log.timeline)
        steps = (log.timeline[turn % length] for turn in range(max(events, log.events - length), log.events))
        errors = (each.event for each in log.real_errors[real_errors : log.real_error_count])
        return [self._event(each) for each in (*errors, *steps)]

    def request(self, event: int) -> Call:
        return self._event(self._record("event", event))

    def frames(self, site: int) -> tuple[RawFrame, ...]:
        if site and site not in self._stacks:
            record = self._record("site", site)
            pointers = (ctypes.c_uint64 * record.depth).from_address(self._locate(record.frames, 8 * record.depth))
            self._stacks[site] = tuple(self._frames.get(pointer) or self._frame(pointer) for pointer in pointers[:])
        return self._stacks.get(site, ())

    def stack(self, site: int) -> Stack:
        return self._call(site).stack if site else ()

    def _reached(self, pointer: int, site: Any) -> Reached:
        after_fault = site.count - site.count_to_fault if self.head.log.firings else 0
        return Reached(self._call(pointer), site.count, self.stack(site.released_from), after_fault)

    def _note_on(self, call: Call) -> str:
        if (entry := call.static_entry) and entry.library:
            return _STATIC_COPY.format(entry.library.title, call.stack[0].module, entry.library.name)
        is_simulated_work = self.head.is_simulated and Effect.queues_work in describe(call.function).effects
        return call.library.simulator_note if is_simulated_work and call.library else ""

    def _is_runtime_query(self, site: int) -> bool:
        return is_runtime_query(self._name(site), self.stack(site), if_stripped=True)

    def _scoped_faults(self) -> list[ScopedFault]:
        scoped = [each for _, each in self._chain("scoped_fault", self.head.log.scoped, "older")]
        return [
            ScopedFault(os.fsdecode(self._text(each.spec)), self.first_test + each.test) for each in reversed(scoped)
        ]

    def _fired(self) -> list[Firing]:
        """The last one before a crash comes first: it is the fatal call."""
        log = self.head.log
        firings = [
            each.firing for _, each in islice(self._chain("kept_firing", self.head.kept_firings, "next"), log.firings)
        ]
        if firings and log.crash:
            again = bytes(firings[-1]) == bytes(log.last_firing)
            firings = [log.last_firing, *firings[: len(firings) - again]]
        specs = {each.spec: os.fsdecode(self._text(each.spec)) for each in firings}
        errors = {fault.error.number: fault.error.name for spec in specs.values() for fault in parse_spec(spec).faults}
        return [
            Firing(specs[each.spec], self._event(each.event, errors.get(each.event.status), os.fsdecode(each.thread)))
            for each in firings
        ]

    def _hazards(self) -> Iterator[Hazard]:
        log = self.head.log
        for each in log.hazards[: log.hazard_count]:
            queued, later = self._call(each.queued), self._call(each.later)
            description = _REWRITTEN if each.has_new_source else _OVERTAKEN
            yield Hazard(description, (queued.stack, later.stack), bool(each.is_certain))
        if log.last_held:
            yield Hazard(_HELD, (self.stack(log.last_held),), is_certain=False)

    def _timeline(self) -> list[Call]:
        log, length = self.head.log, len(self.head.log.timeline)
        turns = range(max(0, log.events - length), log.events) if log.firings else ()
        return [self._event(log.timeline[turn % length]) for turn in turns]

    def survivors(self) -> list[Call]:
        live = [each for each in self._own() if each.count > each.refused]
        return [
            call
            for each in reversed([*live, *self._orphans()])
            if (call := self._acquisition(each)).resource
            and not (KINDS[call.resource].lasting or is_pooled(self.frames(each.site)))
        ]

    def _orphans(self) -> list[Any]:
        """That `main` ends the context is no credit to the code that it called."""
        log = self.head.log
        site = self._call(log.orphaned_by).site if log.orphaned_by else None
        return log.orphans[: log.orphanings] if site and site.function == "main" else []

    def _bad_release(self, record: Any) -> BadRelease:
        call = self._event(record.event)
        if record.earlier:
            return BadRelease(call, "it was released before", replace(self._call(record.earlier), handle=call.handle))
        return BadRelease(call, f"{call.library.title if call.library else 'CUDA'} refused it")

    def _own(self) -> list[Any]:
        return [each for each in self.resources() if each.site and each.run == self.head.run]

    def _acquisition(self, resource: Any) -> Call:
        call = self._call(resource.site)
        if Effect.launches_graph in describe(call.function).effects:
            call = replace(call, resource="memory")
        return replace(call, handle=resource.handle, size=resource.size if call.resource else 0)

    def _event(self, event: Any, error: str | None = None, thread: str = "") -> Call:
        call = self._call(event.site)
        error = error or (status_error(event.status, call.library).name if event.status else "")
        return replace(call, handle=event.handle, size=event.size, error=error, thread=thread)

    def _call(self, pointer: int) -> Call:
        if pointer not in self._calls:
            self._describe([pointer])
        return self._calls[pointer]

    def _describe(self, pointers: list[int]) -> None:
        calls = [(self._name(pointer), self.frames(pointer)) for pointer in pointers]
        for pointer, (name, _), described in zip(pointers, calls, describe_all(calls), strict=True):
            site, function = self._record("site", pointer), describe(name)
            kind = None if site.frees_null else function.acquires or function.releases
            self._calls[pointer] = Call(
                name,
                None if site.frees_null else function.family,
                *described,
                kind.name if kind else "",
                kernel=demangle(self._text(site.kernel)),
                test=self.first_test + site.test,
            )

    def _name(self, site: int) -> str:
        return self._text(self._record("site", site).function).decode()

    def _frame(self, pointer: int) -> RawFrame:
        frame = self._record("frame", pointer)
        self._frames[pointer] = RawFrame.decode(self._text(frame.path), frame.place, self._text(frame.function))
        return self._frames[pointer]

    def _chain(self, kind: str, pointer: int, link: str) -> Iterator[tuple[int, Any]]:
        """Other threads may be changing the links. Taking their lock here could deadlock against the GIL."""
        seen = set()
        while pointer and pointer not in seen:
            seen.add(pointer)
            record = self._record(kind, pointer)
            yield pointer, record
            pointer = getattr(record, link)

    def _record(self, kind: str, pointer: int) -> Any:
        return struct(kind).from_address(self._locate(pointer, ctypes.sizeof(struct(kind))))

    def _text(self, pointer: int) -> bytes:
        return ctypes.string_at(self._locate(pointer, 1)) if pointer else b""

    def _locate(self, pointer: int, size: int) -> int:
        if not 0 <= pointer - self.head.address <= self.head.used - size:
            raise FaultcudaError("the program wrote over faultcuda's trace. Look for a stray write with a sanitizer.")
        return int(pointer + self._shift)
