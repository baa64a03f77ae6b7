"""The slow path: deciding whether a call fails, and giving a failure the effects of a real one."""

from dataclasses import replace
from functools import partial
from threading import current_thread
from types import FrameType

from .._catalog import Effect, Error, status_error
from .._records import Call, Firing, Run
from .._rules import ONWARD
from .arguments import WRONG_ARGUMENTS, address
from .armed import Armed, Tally
from .effects import Args, Result
from .hook import Acquirer, Hook, Releaser
from .sites import Site, discards_status

MAX_FIRINGS = 1000
"""How many firings of one fault are recorded. It goes on firing after them."""


def intercept(hook: Hook, site: Site, args: Args, frame: FrameType) -> Result:
    shim, function = hook.shim, hook.function
    calm, suspects, errors = shim.calm, shim.suspects(function), shim.errors
    if not (suspects or shim.is_alert):
        calm.add(function)
        return hook.perform(site, args)
    if shim.thread.aside:
        return hook.perform(site.hidden(), args)
    if not (suspects or errors.sticky or errors.pending):
        return hook.perform(site, args)
    try:
        handle = address(args[hook.handles[0]]) if hook.handles else 0
        stream = address(args[hook.streams[0]]) if hook.streams else 0
        kernel = address(args[hook.kernels[0]]) if hook.kernels else 0
        size = hook.size(args) if hook.sizes else 0
    except WRONG_ARGUMENTS:
        return hook.perform(site, args)
    if len(args) != hook.arity:
        return hook.perform(site, args)
    call = site.call
    if isinstance(hook, Releaser):
        if hook.is_bad(handle):
            return hook.perform(site, args)
        call = call if handle or hook.null_is_a_handle else site.of_null().call

    if (pending := errors.pending) and hook.synchronizes:
        errors.sticky, errors.pending = pending, 0
    # The runtime answers a request for no bytes by itself.
    is_empty = hook.is_runtime and hook.sizes and not (size or hook.streams)
    if (sticky := errors.sticky) and hook.fails_when_sticky and not is_empty:
        return _fail(hook, site, args, status_error(sticky), None, handle, stream)

    due, charged = _consult(hook, suspects, call, size, kernel)
    if not due:
        return _perform_charged(hook, site, args, charged, size)
    for tally in charged:
        tally.charge(-size)
    error = due[0].fault.error
    firing = _record(hook, due, frame, handle, size, kernel)
    if error.sticky and function.family == "launch":
        errors.pending = error.number
        shim.log.trace.append(site.failed(error.name))
        return (hook.status(None),)
    if error.sticky and function.family == "sync" and not shim.captures:
        hook.real(*args)  # No host function runs after a real one has failed, so the program may free what they use.
    if error.sticky:
        errors.sticky, errors.pending = error.number, 0
    return _fail(hook, site, args, error, firing, handle, stream)


def _consult(hook: Hook, suspects: list[Armed], call: Call, size: int, kernel: int) -> tuple[list[Armed], list[Tally]]:
    """The faults that are due, and the budgets that have been charged for the call."""
    due, charged = [], []
    for armed in suspects:
        fault = armed.fault
        if fault.calls in ("init", "destroy") and not _is_named(hook, fault.calls, call):
            continue
        if fault.times == ONWARD and armed.tally.matches >= fault.nth:
            due.append(armed)
            continue
        if armed.is_selective and not armed.selects(call, size, partial(hook.shim.device.kernel_name, kernel)):
            continue
        if fault.memory_limit is not None:
            charged.append(armed.tally)
            if armed.tally.charge(size) <= fault.memory_limit:
                continue
        if fault.is_due(armed.tally.next_match()):
            due.append(armed)
    return due, charged


def _is_named(hook: Hook, calls: str, call: Call) -> bool:
    """Two families depend on more than the function."""
    if calls == "init":
        return call.family == "init" or not hook.shim.runtime_started
    return call.family == "destroy"


def _perform_charged(hook: Hook, site: Site, args: Args, charged: list[Tally], size: int) -> Result:
    hook.shim.runtime_started |= hook.starts_runtime
    result = hook.perform(site, args)
    if charged and isinstance(hook, Acquirer) and not result[0]:
        hook.shim.charges[hook.book.kind, hook.handle(args, result)] = charged
    else:
        for tally in charged:
            tally.charge(-size)
    return result


def _record(hook: Hook, due: list[Armed], frame: FrameType, handle: int, size: int, kernel: int) -> Firing | None:
    for armed in due:
        armed.firings += 1
    if due[0].firings > MAX_FIRINGS:
        return None
    log, error = hook.shim.log, due[0].fault.error
    site = hook.sites.locate_whole(frame).failed(error.name)
    name = hook.shim.device.kernel_name(kernel)
    call = replace(site.call, handle=handle, size=size, kernel=name, thread=current_thread().name)
    discarded = error.recoverable and hook.is_runtime and discards_status(frame)
    firings = [Firing(armed.spec, call, discarded) for armed in due]
    if log.run.fired:
        log.recent.append((site, handle, size))
        log.note(Run(fired=firings))
    else:
        log.note(Run(fired=firings, timeline=[*log.take_timeline(), call]))
    return firings[0]


def _fail(hook: Hook, site: Site, args: Args, error: Error, firing: Firing | None, handle: int, stream: int) -> Result:
    shim, function = hook.shim, hook.function
    if Effect.ends_capture in function.effects:
        shim.device.end_capture(stream)
        shim.captures.pop(stream, None)
    elif error.breaks_capture and Effect.begins_capture not in function.effects:
        for capturing in [stream] if hook.streams else list(shim.captures):
            shim.device.invalidate_capture(capturing)
    elif hook.kernels and shim.captures:
        shim.device.invalidate_capture(stream if hook.streams else int(args[0].hStream))
    if isinstance(hook, Releaser) and (handle in hook.book.live or shim.is_held_natively(hook.book.kind, handle)):
        # Its stream may be gone by the time that the shim makes the release.
        rest = [0 if index in hook.streams else int(value) for index, value in enumerate(args) if index]
        shim.refused[hook.book, handle] = (function.name, (handle, *rest))
    result = hook.failure(error, firing)
    shim.log.trace.append(site.failed(status_error(int(result[0])).name))
    return result
