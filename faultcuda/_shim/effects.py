"""What the shim does after a real call, for each of the catalog's effects."""

from collections.abc import Callable
from itertools import islice
from threading import get_ident, main_thread
from typing import Any

from .._catalog import KINDS, Effect, Function
from .._records import Run, StaleRead
from .arguments import address
from .shim import Shim
from .sites import Site

Args = tuple[Any, ...]
Result = tuple[Any, ...]

_WRONG_THREAD = 908


def _begin_capture(shim: Shim, function: Function, site: Site, args: Args, result: Result) -> Result:
    if not result[0]:
        shim.captures[address(args[0])] = site
        graphs = (each for each in args[1:] if type(each).__name__ in ("cudaGraph_t", "CUgraph") or type(each) is int)
        shim.given_graphs[address(args[0])] = int(next(graphs, 0)) if "ToGraph" in function.name else 0
    return result


def _end_capture(shim: Shim, function: Function, site: Site, args: Args, result: Result) -> Result:
    if int(result[0]) != _WRONG_THREAD:
        shim.captures.pop(address(args[0]), None)
    return result


def _switch_context(shim: Shim, function: Function, site: Site, args: Args, result: Result) -> Result:
    if not result[0]:
        shim.thread.context = shim.device.context()
        if get_ident() == main_thread().ident:
            shim.log.context_switch = site
    return result


def _clear_context(shim: Shim, function: Function, site: Site, args: Args, result: Result) -> Result:
    if result[0]:
        return result
    created = shim.ledger.books[KINDS["context"]].live
    if function.releases is KINDS["context"]:
        gone = shim.ledger.clear(address(args[0]).__eq__)
    elif function.releases and shim.device.ask("cuDevicePrimaryCtxGetState", args[0]):
        gone = []
    else:
        gone = shim.ledger.clear(lambda context: context not in created)
    if shim.log.orphans is not None:
        shim.log.orphans += gone
    return result


def _read_last_error(shim: Shim, function: Function, site: Site, args: Args, result: Result) -> Result:
    last = getattr(shim.injected, "last", None)
    if last is None:
        return result
    if Effect.clears_last_error in function.effects:
        del shim.injected.last
    error, firing, position = last
    log = shim.log
    if firing and not log.run.stale_reads:
        later = islice(log.trace.copy(), position + 1, None)
        if any(not each.call.error and each.call.family not in (None, "destroy") for each in later):
            log.note(Run(stale_reads=[StaleRead(site.origin.call, firing)]))
    return (type(result[0])(error.runtime),)


def _report_memory(shim: Shim, function: Function, site: Site, args: Args, result: Result) -> Result:
    status, free, total = result
    for armed in shim.armed:
        if not status and (limit := armed.fault.memory_limit) is not None and armed.fault.calls != "host_malloc":
            free, total = min(free, limit - armed.tally.charge(0)), min(total, limit)
    return status, free, total


EFFECTS: dict[Effect, Callable[[Shim, Function, Site, Args, Result], Result]] = {
    Effect.begins_capture: _begin_capture,
    Effect.ends_capture: _end_capture,
    Effect.switches_context: _switch_context,
    Effect.clears_context: _clear_context,
    Effect.reads_last_error: _read_last_error,
    Effect.reports_memory: _report_memory,
}
