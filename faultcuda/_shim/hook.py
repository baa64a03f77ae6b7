"""One wrapped function: performing it, and keeping the books."""

from dataclasses import replace
from functools import cache, cached_property
from inspect import signature
from threading import get_ident
from typing import Any

from .._catalog import KINDS, Effect, Error, Function, bindings, describe, find_error, status_error
from .._records import BadRelease, Call, Firing, Run
from .arguments import WRONG_ARGUMENTS, address, reader, size_of
from .device import Real
from .effects import EFFECTS, Args, Result
from .ledger import Entry
from .shim import Shim
from .sites import Site, Sites

_NOT_READY = 600
_BAD_HANDLE = (1, 16, 17, 400, 713)
_MAX_BAD_RELEASES = 100


class Hook:
    """A function that neither acquires nor releases."""

    def __init__(self, shim: Shim, function: Function) -> None:
        self.shim = shim
        self.function = function
        self.sites = Sites(function, shim.bounds)
        self.real = shim.device.function(function.name)
        self.is_runtime = function.is_runtime
        self.starts_runtime = function.is_runtime and function.can_fail
        self.bare: Real = bindings.functions()[function.name]
        self.signature = signature(self.bare)
        self.arity = len(self.signature.parameters)
        self.sizes = function.inputs("size")
        self.handles = function.inputs("=", "-")
        self.streams = function.inputs("stream")
        self.kernels = function.inputs("kernel")
        self.effects = [act for effect, act in EFFECTS.items() if effect in function.effects]
        self.synchronizes = Effect.synchronizes in function.effects
        self.fails_when_sticky = function.can_fail and Effect.survives_sticky not in function.effects
        self._only_size = self.sizes[0] if len(self.sizes) == 1 else None

    def perform(self, site: Site, args: Args) -> Result:
        result = self.real(*args)
        if result[0] or self.effects:
            return self._conclude(site, args, result)
        self.shim.log.trace.append(site)
        return result

    def size(self, args: Args) -> int:
        if self._only_size is not None and type(size := args[self._only_size]) is int and size >= 0:
            return size
        return size_of(args, self.sizes) if self.sizes else 0

    def failure(self, error: Error, firing: Firing | None = None) -> Result:
        """What cuda-python returns when the call fails. A runtime call sets the last error too."""
        if self.is_runtime and error.number != _NOT_READY:
            self.shim.set_last_error(error, firing)
        return (self.status(error), *self._no_outputs)

    def status(self, error: Error | None) -> Any:
        runtime, driver = bindings.modules()
        if self.is_runtime:
            return runtime.cudaError_t(error.runtime if error else 0)
        return driver.CUresult(error.driver if error else 0)

    @cached_property
    def _no_outputs(self) -> tuple[None, ...]:
        return (None,) * bindings.output_count(self.function.name)

    def _conclude(self, site: Site, args: Args, result: Result) -> Result:
        """After a call that failed or has effects."""
        shim = self.shim
        if status := int(result[0]):
            error = status_error(status)
            if self.starts_runtime and status != _NOT_READY:
                vars(shim.injected).pop("last", None)
            shim.log.uncountable |= error.sticky
            site = site.failed(error.name)
        for act in self.effects:
            result = act(shim, self.function, site, args, result)
        shim.log.trace.append(site)
        return result


class Acquirer(Hook):
    def __init__(self, shim: Shim, function: Function) -> None:
        super().__init__(shim, function)
        assert function.acquires
        self.book = shim.ledger.books[function.acquires]

    def perform(self, site: Site, args: Args) -> Result:
        result = self.real(*args)
        shim = self.shim
        log = shim.log
        if result[0] or self.effects:
            result = self._conclude(site, args, result)
            if result[0]:
                return result
        else:
            log.trace.append(site)
        try:
            handle = args[self.handles[0]] if self.handles else result[1]
            if (kind := type(handle)) is not int:
                handle = reader(kind)(handle)
            if not (handle or self.handles) or (self.streams and self._is_anothers(args, handle)):
                self.book.released.pop(handle, None)
                return result
            entry = site, handle, self.size(args) if self.sizes else 0, log.owner, shim.thread.context
        except WRONG_ARGUMENTS:  # The binding took them, so the program must not be troubled.
            return result
        self.book.acquire(entry)
        log.recent.append(entry)
        return result

    def handle(self, args: Args, result: Result) -> int:
        return address(args[self.handles[0]] if self.handles else result[1])

    def _is_anothers(self, args: Args, handle: int) -> bool:
        """Memory from a capture belongs to its graph, and a capture can end in a graph that it was given."""
        shim, stream = self.shim, address(args[self.streams[0]])
        if not self.sizes:
            return handle == shim.given_graphs.pop(stream, None)
        return bool(shim.captures and int(shim.device.ask("cuStreamIsCapturing", stream) or 0))


class Releaser(Hook):
    def __init__(self, shim: Shim, function: Function) -> None:
        super().__init__(shim, function)
        assert function.releases
        self.book = shim.ledger.books[function.releases]
        self.null_is_a_handle = function.releases is KINDS["primary_context"]

    def perform(self, site: Site, args: Args) -> Result:
        try:
            handle = args[0]
            if (kind := type(handle)) is not int:
                handle = reader(kind)(handle)
        except WRONG_ARGUMENTS:
            return Hook.perform(self, site, args)
        entry = self.book.release(handle, site)
        if entry is None:
            return self._perform_unknown(site, args, handle)
        try:
            result = self.real(*args)
        except BaseException:
            self.book.acquire(entry)
            raise
        if result[0] or self.effects:
            result = self._conclude(site, args, result)
            if result[0]:
                self.book.acquire(entry)
                return result
        else:
            self.shim.log.trace.append(site)
        self._on_release(site, entry)
        if self.sizes:
            self._release_rest(site, handle + entry[2], handle + size_of(args, self.sizes))
        return result

    def is_bad(self, handle: int) -> bool:
        return handle not in self.book.live and self._was_released(handle) and self.book.released[handle] is not None

    def _was_released(self, handle: int) -> bool:
        return handle in self.book.released and not self.shim.is_held_natively(self.book.kind, handle)

    def _on_release(self, site: Site, entry: Entry) -> None:
        shim, log = self.shim, self.shim.log
        acquired, handle, size, owner, _ = entry
        acquired.released_from = site
        log.recent.append((site, handle, size))
        if owner is not log.owner:
            log.retired.append(handle)
        elif shim.collecting and shim.collecting == get_ident():
            log.late.append(entry)
        if shim.refused:
            shim.refused.pop((self.book, handle), None)
        if shim.charges:
            for tally in shim.charges.pop((self.book.kind, handle), ()):
                tally.charge(-size)

    def _release_rest(self, site: Site, start: int, end: int) -> None:
        """One call can unmap several neighbouring mappings."""
        while start < end and (entry := self.book.release(start, site)):
            self._on_release(site, entry)
            start += entry[2]

    def _perform_unknown(self, site: Site, args: Args, handle: int) -> Result:
        if not handle and not self.null_is_a_handle:
            return Hook.perform(self, site.of_null(), args)
        if not self._was_released(handle):
            result = Hook.perform(self, site, args)
            if not result[0]:
                self.shim.refused.pop((self.book, handle), None)
            if int(result[0]) in _BAD_HANDLE:
                holder = self.shim.ledger.holder(handle)
                self._report(site, handle, _reason(handle, holder), holder)
            return result
        earlier = self.book.released[handle]
        if earlier is None:
            self.book.released[handle] = site
            self.shim.log.trace.append(site)
            return (self.status(None),)
        error = find_error(self.book.kind.bad_release)
        self.shim.log.trace.append(site.failed(error.name))
        holder = self.shim.ledger.holder(handle) if self.book.kind.name.endswith("memory") else None
        self._report(
            site, handle, _reason(handle, holder) if holder else "it was already released", holder or earlier.call
        )
        return self.failure(error)

    def _report(self, site: Site, handle: int, reason: str, earlier: Call | None) -> None:
        log = self.shim.log
        log.recent.append((site.failed(self.book.kind.bad_release), handle, 0))
        if len(log.run.bad_releases) < _MAX_BAD_RELEASES:
            log.note(Run(bad_releases=[BadRelease(replace(site.call, handle=handle), reason, earlier)]))


def _reason(handle: int, holder: Call | None) -> str:
    if holder is None:
        return "CUDA does not know it"
    kind = holder.resource.replace("_", " ")
    return f"it is {kind}" if holder.handle == handle else f"it points {handle - holder.handle} bytes into {kind}"


@cache
def hook_for(shim: Shim, name: str) -> Hook:
    function = describe(name)
    kind = Acquirer if function.acquires else Releaser if function.releases else Hook
    return kind(shim, function)
