"""Which conditions a sweep tries: only those that the run without faults shows can matter."""

from collections.abc import Callable

from faultcuda._catalog import Effect, describe
from faultcuda._records import Reached

from .runner import Runner

LATE_STREAMS = "streams=late"


def _has(effect: Effect, reached: list[Reached]) -> bool:
    return any(effect in describe(each.call.function).effects for each in reached)


def _is_under_python(reached: Reached) -> bool:
    return any(frame.path.endswith(".py") for frame in reached.call.stack)


_CAN_MATTER: dict[str, Callable[[list[Reached], Runner], bool]] = {
    LATE_STREAMS: lambda reached, runner: _has(Effect.queues_work, reached),
    "gc=run": lambda reached, runner: _has(Effect.begins_capture, [each for each in reached if _is_under_python(each)]),
    "devices=2": lambda reached, runner: runner.device == "sim" and _has(Effect.counts_devices, reached),
}

WITH_OTHER_CALLS = ("devices=2",)
"""Under these a correct program makes further calls, which have error paths of their own."""


def conditions_for(reached: list[Reached], runner: Runner) -> list[str]:
    return [spec for spec, can_matter in _CAN_MATTER.items() if can_matter(reached, runner)]
