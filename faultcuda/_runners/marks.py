"""`inject` and `sweep`, as users write them."""

import functools
import inspect
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, TypeVar, overload

from faultcuda._compat.running_test import running_item
from faultcuda._errors import UsageError, nearest, require_linux
from faultcuda._faults import EXIT, parse_spec, read_spec
from faultcuda._options import SESSION, Options, read_options
from faultcuda._records.python_frames import type_name

T = TypeVar("T", bound=Callable[..., Any])

PLUGIN_OFF = (
    "this test uses faultcuda, but the plugin is off. Run `pytest -p faultcuda`, "
    'or put pytest_plugins = ["faultcuda"] in conftest.py.'
)
_SWEEP_OPTIONS = ("depth", "only", "max_trials", "timeout")


class Mark:
    """Something that decorates a test. The plugin finds it by `marks_on`, and sets `handled` while it acts on it."""

    handled = False

    def __call__(self, target: T) -> T:
        if inspect.isclass(target):
            for name, method in inspect.getmembers_static(target, inspect.isfunction):
                if name.startswith("test"):
                    setattr(target, name, self(method))
            marked: Any = target
        elif inspect.isfunction(target):
            marked = functools.wraps(target)(self._wrap(target))
        else:
            raise UsageError("faultcuda's decorators go on a function or a class. Put this one below the others.")
        marked.faultcuda_marks = (*marks_on(target), self)
        result: T = marked
        return result

    def _around(self) -> AbstractContextManager[object]:
        """What is done for a function that the plugin is not running as a test."""
        _refuse_if_plugin_is_off()
        return nullcontext()

    def _wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def around() -> AbstractContextManager[object]:
            return nullcontext() if self.handled else self._around()

        def call(*args: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            with around():
                return function(*args, **keywords)

        def generate(*args: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            with around():
                return (yield from function(*args, **keywords))

        async def wait(*args: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            with around():
                return await function(*args, **keywords)

        if inspect.isasyncgenfunction(function):
            raise UsageError("an async generator cannot be decorated. Write `with inject(...):` inside it.")
        return (
            wait
            if inspect.iscoroutinefunction(function)
            else generate
            if inspect.isgeneratorfunction(function)
            else call
        )


class Injection(Mark):
    def __init__(self, texts: tuple[object, ...], keywords: dict[str, object]) -> None:
        self.spec = read_spec(texts, keywords.items())
        self._needs_marker = self.spec.isolate and all(fault.calls != "init" for fault in self.spec.faults)
        self._blocks: list[ExitStack] = []

    def __enter__(self) -> None:
        __tracebackhide__ = True
        require_linux()
        from faultcuda._frameworks import ADAPTERS, adapt_on_import
        from faultcuda._intercept.python import Watch

        from .devices import activate, choose_device

        _refuse_if_plugin_is_off()
        if self._needs_marker:
            raise UsageError(
                f"{EXIT}= and isolate= need a process of their own. Decorate a test with them, or use `faultcuda run`."
            )
        with ExitStack() as block:
            watch = Watch.current
            if watch is None:
                watch = Watch(activate(Options(), choose_device("auto")))
                block.callback(_close, watch)
                adapt_on_import(watch.shim, ADAPTERS)
            watch.arm_until(block, self.spec.parts)
            self._blocks.append(block.pop_all())

    def __exit__(self, *_: object) -> None:
        self._blocks.pop().close()

    def _around(self) -> AbstractContextManager[object]:
        return self


class Sweeping(Mark):
    def __init__(self, raises: object, settings: dict[str, object]) -> None:
        classes = raises if isinstance(raises, tuple) else (raises,)
        if not all(inspect.isclass(each) and issubclass(each, BaseException) for each in classes):
            raise UsageError(f"raises={raises!r}: expected an exception class, or a tuple of them.")
        if unknown := sorted(settings.keys() - _SWEEP_OPTIONS):
            raise UsageError(
                f"{unknown[0]!r} is not an option of sweep. {nearest(unknown[0], ['raises', *_SWEEP_OPTIONS])}"
            )
        if only := settings.get("only"):
            settings["only"] = list(map(str, only)) if isinstance(only, list | tuple) else str(only)
        options = read_options(settings, "")
        self.raises = tuple(map(type_name, classes))
        self.overrides = {name: getattr(options, name) for name in settings}


def inject(*specs: str, **fault: object) -> Injection:
    """Make CUDA calls fail. Use it as a decorator or as a context manager.

        @inject(malloc="oom", nth=2, at="pool.py")
        def test_a_full_device_is_reported(): ...

    A positional argument has the same words as text: `inject("malloc=oom,nth=2")`.

    Which calls fail. The value is the error: a short name such as "oom", CUDA's name for it, its enum or its number.
        malloc: Allocations of device memory.
        host_malloc: Allocations of pinned memory, and registering memory.
        create: Creating any other resource, such as a stream or an event.
        destroy: Any release.
        launch: Launches of kernels, graphs and host functions.
        copy: Copies and memsets.
        sync: Synchronizing.
        capture: Beginning and ending a graph capture.
        init: Initializing CUDA and choosing a device. The test runs in a process of its own.
        any: Every call that can fail.
        exit: Every call made once the process has begun to exit. The test runs in a process of its own.
        A function's name, as in `cuMemMap="oom"`: That function alone.
        A library's name, as in `cublas="alloc_failed"`: Any call of it. The error "info" lets a solver's call succeed
            and report a singular matrix.

    Where and when they fail:
        at: A frame of the call's stack, such as "pool.py:42", "pool.py" or "gpu.pool:Pool.grow".
        kernel: A glob for the name of the kernel that is launched.
        thread: The name of the thread that makes the call.
        min_size: The least size of an allocation or a copy, such as "1MiB".
        stack: The id of one exact call stack, as a sweep's replay command gives it.
        nth: The first match to fail, counted from 1.
        times: How many matches fail: a number, "always", or "onward" for the nth and then all of its family.
        memory_limit: Fail the allocations that would take more than this in total, such as "1GiB".
        twin: Half of a failure. "skipped" drops the call but reports success, and "performed" makes it but reports
            the error.
        isolate: Run the test in a process of its own, so that a crash or a hang is a finding.

    Conditions. No call fails, and the machine does something else that it is allowed to do:
        streams: "late" runs queued work late: on the simulator as late as CUDA allows, and on a GPU after a pause.
        gc: "run" runs Python's collector inside each graph capture. With no family or function, the keywords from `at`
            to `times` choose calls for it to run just before instead.
        devices: "2" gives the simulator a second GPU.
    """
    __tracebackhide__ = True
    return Injection(specs, fault)


@overload
def sweep(test: T, /) -> T: ...
@overload
def sweep(*, raises: type[BaseException] | tuple[type[BaseException], ...] = (), **options: object) -> Sweeping: ...
def sweep(test: Any = None, /, *, raises: object = (), **options: object) -> Any:
    """Run a test once for each CUDA call that it makes, with that call failing. Use it as a decorator.

        @sweep(raises=CudaError, only="src/pool.py")
        def test_the_pool_grows(): ...

    Keywords, all optional:
        raises: The exception class that a failed call should reach the test as, or a tuple of classes.
        depth: "sites" fails each call stack with its likeliest errors. "full" fails every call with every error.
            "quick" is "sites", with the trials shared among tests that make the same calls.
        only: A file or a folder, or a list of them. Only the calls made from there are failed.
        max_trials: The most trials for this test.
        timeout: The seconds after which a trial counts as a hang.
    """
    __tracebackhide__ = True
    if inspect.isclass(test) and issubclass(test, BaseException):
        raise UsageError(f"write @sweep(raises={test.__name__}).")
    mark = Sweeping(raises, options)
    return mark if test is None else mark(test)


def marks_on(target: object) -> tuple[Mark, ...]:
    return getattr(target, "faultcuda_marks", ())


def _refuse_if_plugin_is_off() -> None:
    __tracebackhide__ = True
    if (item := running_item()) and not item.config.pluginmanager.has_plugin(SESSION):
        raise UsageError(PLUGIN_OFF)


def _close(watch: Any) -> None:
    """With no test to fail, a block that injected nothing can only warn."""
    run = watch.close()
    for spec in set(run.faults) - {firing.fault for firing in run.fired}:
        if "memory_limit=" not in spec and parse_spec(spec).faults:
            warnings.warn(f"faultcuda: {spec} matched no CUDA call", RuntimeWarning, stacklevel=6)
