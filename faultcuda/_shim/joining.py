"""Keeping the native shim's ledger up with Python's calls, since a handle can pass from one shim to the other."""

from contextlib import suppress
from typing import Any

from .._catalog import KINDS, Effect, Function, describe
from .._native import Native
from .arguments import WRONG_ARGUMENTS, address
from .device import Device, Real


def joined(device: Device, native: Native) -> Device:
    """On a GPU the calls go on through C, which must not count them again. On the simulator C has to be told."""

    def bind(name: str, _: Real) -> Real:
        real = device.function(name)
        return native.quietly(real) if device.name == "gpu" else _announced(describe(name), real, native)

    return Device(device.name, bind, device.faults, device.recover)


def _announced(function: Function, real: Real, native: Native) -> Real:
    acquires, releases, given = function.acquires, function.releases, function.inputs("=")
    clears = Effect.clears_context in function.effects and releases is not KINDS["primary_context"]

    def call(*args: Any) -> tuple[Any, ...]:
        was_held = False
        with suppress(*WRONG_ARGUMENTS):
            was_held = releases is not None and native.follow(releases.name, address(args[0]), False)
        result = real(*args)
        if result[0]:
            if releases and was_held:
                native.follow(releases.name, address(args[0]), True)
        elif acquires:
            native.follow(acquires.name, address(args[given[0]] if given else result[1]), True)
        elif clears:
            native.forget_context(address(args[0]) if releases else 0)
        return result

    return call if acquires or releases or clears else real
