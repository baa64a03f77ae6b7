"""What the installed cuda-python says of itself. It carries NVIDIA's reference text for each function."""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from .._errors import UsageError


@cache
def modules() -> tuple[ModuleType, ModuleType]:
    """The runtime's module and the driver's."""
    try:
        return import_module("cuda.bindings.runtime"), import_module("cuda.bindings.driver")
    except ImportError as error:
        raise UsageError(f"cuda-bindings cannot be imported ({error}). Run `faultcuda doctor` for the cure.") from None


@cache
def functions() -> dict[str, Callable[..., Any]]:
    """Every function of both APIs, as it is before the shim wraps it."""
    return {
        name: getattr(value, "__wrapped__", value)
        for module in modules()
        for name, value in vars(module).items()
        if name.startswith("cu") and callable(value) and not isinstance(value, type)
    }


@cache
def error_numbers() -> dict[str, int]:
    runtime, driver = modules()
    return {error.name: int(error) for error in (*runtime.cudaError_t, *driver.CUresult) if int(error)}


def output_count(name: str) -> int:
    """How many values the function returns after its status."""
    return len(re.findall(r"^\w+ : ", _returns_section(name), re.MULTILINE))


def documented_errors(name: str) -> list[int]:
    status = re.split(r"^\w+ : ", _returns_section(name), maxsplit=1, flags=re.MULTILINE)[0]
    numbers = error_numbers()
    return sorted({numbers[word] for word in re.findall(r"\w+", status) if word in numbers})


def _returns_section(name: str) -> str:
    text = functions()[name].__doc__ if name in functions() else None
    return (text or "").partition("\nReturns\n-------\n")[2].partition("\n\n")[0]
