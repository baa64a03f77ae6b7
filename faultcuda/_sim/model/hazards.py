"""Noticing who uses the memory of work that is held back. It only explains a failure, and never causes one."""

from collections.abc import Callable, Iterable
from mmap import PAGESIZE, PROT_READ, PROT_WRITE
from typing import NamedTuple

from faultcuda._sim.host import Caller, Host
from faultcuda._sim.model.graphs import Free
from faultcuda._sim.model.memory import BlockKind
from faultcuda._sim.model.work import Access, Work
from faultcuda._sim.sizes import round_up

_MOST_NOTED = 32  # of the certain ones, and of the guesses
_MOST_WATCHED = 64
_PROT_NONE = 0

Note = Callable[[str, tuple[Caller, ...], bool], None]
"""Takes what a `Hazard` holds: a description, where each of its placeholders is, and whether it is certain."""


class Queued:
    """Work, with the line that asked for it and the memory that it uses."""

    def __init__(self, work: Work, caller: Caller) -> None:
        self.work = work
        self.caller = caller
        self.accesses = work.accesses()
        is_free = isinstance(work, Free)
        self.host_writes = [each for each in self.accesses if each.block.on_host and each.writes and not is_free]

    @property
    def phrase(self) -> str:
        return f"the {self.work.noun} queued at {{0}}"

    def may_conflict_with(self, other: "Queued") -> bool:
        return any(_may_conflict(mine, theirs) for mine in self.accesses for theirs in other.accesses)


def _may_conflict(first: Access, second: Access) -> bool:
    return (first.writes or second.writes) and _may_share(first, second)


def _may_share(first: Access, second: Access) -> bool:
    return first.block is second.block and (first.overlaps(second) or not (first.is_exact and second.is_exact))


class Watched(NamedTuple):
    """Host memory that a held transfer is to read or write."""

    queued: Queued
    access: Access
    pages: range
    """The addresses that are guarded."""
    sample: bytes


def _sample(access: Access) -> bytes:
    """Return a page's worth from each end of a source. Those are the parts that no guard may cover."""
    if access.writes:
        return b""
    data = access.block.bytes[access.start - access.block.base : access.end - access.block.base]
    return bytes(data[:PAGESIZE]) + bytes(data[-PAGESIZE:])


def _own_pages(access: Access) -> range:
    """Return the pages that hold nothing else. A system call on a guarded page fails, so no other may be guarded."""
    block = access.block
    if block.kind == BlockKind.REGISTERED:
        return range(0)
    end = round_up(access.end, PAGESIZE) if access.end == block.base + block.size else access.end
    return range(round_up(access.start, PAGESIZE), end - end % PAGESIZE)


class Hazards:
    def __init__(self, host: Host, note: Note) -> None:
        self._host = host
        self._note = note
        self._noted: dict[bool, set[tuple[str, tuple[Caller, ...]]]] = {True: set(), False: set()}
        self._watched: list[Watched] = []

    def watch(self, queued: Queued, is_gated: bool) -> None:
        """Start to watch held work's host memory. Behind work that waits for the host, the host may still use that."""
        if queued.host_writes or queued.work.on_host:
            self._add(f"{queued.phrase} may not have run when the host counted on it", [queued.caller], False)
        if is_gated or isinstance(queued.work, Free):
            return
        for access in queued.accesses:
            if access.block.on_host and access.is_exact and len(self._watched) < _MOST_WATCHED:
                self._unwatch([each for each in self._watched if _may_conflict(each.access, access)])
                self._watched.append(watched := Watched(queued, access, _own_pages(access), _sample(access)))
                self._guard(watched, _PROT_NONE if access.writes else PROT_READ)

    def starting(self, queued: Queued, overtaken: Iterable[Queued]) -> None:
        """Take note of work that is about to run, ahead of some that was queued before it."""
        for earlier in overtaken:
            self._note_overtaking(earlier, queued)
        self._unwatch([each for each in self._watched if any(_may_share(each.access, a) for a in queued.accesses)])

    def check_sources(self, caller: Caller | None = None) -> None:
        """Look for writes that no guard saw. The current call is then the nearest line that is known."""
        for each in [each for each in self._watched if _sample(each.access) != each.sample]:
            description = (
                f"{each.queued.phrase} had not run when the host wrote to its source, before the call at {{1}}"
            )
            self._add(description, [each.queued.caller, caller or self._host.caller()], True)
            self._unwatch([each])

    def note_touch(self, address: int, caller: Caller) -> None:
        touched = [each for each in self._watched if address in each.pages]
        for each in touched:
            deed = "used its target" if each.access.writes else "wrote to its source"
            self._add(f"{each.queued.phrase} had not run when {{1}} {deed}", [each.queued.caller, caller], True)
        self._unwatch(touched)

    def note_use_after_free(self, free: Queued, user: Queued) -> None:
        self._add(f"{user.phrase} uses memory that {{1}} has freed", [user.caller, free.caller], True)

    def stop(self) -> None:
        self._unwatch(self._watched)

    def _note_overtaking(self, earlier: Queued, later: Queued) -> None:
        for first in earlier.accesses:
            for second in (each for each in later.accesses if each.overlaps(first) and _may_conflict(first, each)):
                if isinstance(later.work, Free):
                    deed, is_certain = "{1} freed its memory", True
                elif is_certain := first.is_exact and second.is_exact:
                    deed = f"the {later.work.noun} at {{1}} {'wrote to' if second.writes else 'read'} its memory"
                else:
                    deed = f"the {later.work.noun} at {{1}} ran, which may use the same memory"
                self._add(f"{earlier.phrase} had not run when {deed}", [earlier.caller, later.caller], is_certain)

    def _add(self, description: str, callers: list[Caller], is_certain: bool) -> None:
        noted, key = self._noted[is_certain], (description, tuple(callers))
        if key not in noted and len(noted) < _MOST_NOTED:
            noted.add(key)
            self._note(*key, is_certain)

    def _unwatch(self, ended: list[Watched]) -> None:
        if ended:
            self._watched = [each for each in self._watched if each not in ended]
            for each in ended:
                self._guard(each, PROT_READ | PROT_WRITE)

    def _guard(self, watched: Watched, protection: int) -> None:
        if watched.pages:
            self._host.guard(watched.pages.start, len(watched.pages), protection)
