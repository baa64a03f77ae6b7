"""The front end for cuda.bindings. The table of signatures says what each binding takes and returns.

A function may first be used late in the interpreter's exit, so nothing here imports or needs another module then.
"""

from collections.abc import Callable
from operator import call
from typing import Any

from cuda.bindings import nvrtc

from faultcuda._catalog import DRIVER, RUNTIME, bindings, bindings_use_per_thread_stream, signatures, status_members
from faultcuda._errors import Unmodelled
from faultcuda._sim.cuda12_forms import modelled_function
from faultcuda._sim.model.images import remember
from faultcuda._sim.python.arguments import argument_converter, list_checker
from faultcuda._sim.python.keywords import bind_arguments
from faultcuda._sim.python.results import result_converter
from faultcuda._sim.table import perform, with_per_thread_default_stream

# The bindings answer these themselves, without the driver.
NEED_NO_DEVICE = {
    *("cudaCreateChannelDesc", "cudaGetErrorName", "cudaGetErrorString", "cudaRuntimeGetVersion"),
    *("getLocalRuntimeVersion", "make_cudaExtent", "make_cudaPitchedPtr", "make_cudaPos", "sizeof"),
}


def stand_in(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    """Return the simulator's version of `original`, the function `name` of cuda.bindings.runtime or .driver."""
    if name in NEED_NO_DEVICE:
        return original
    declared = bindings.prototype(name)
    function = declared and modelled_function(declared)
    if not declared or not function or name == "cuGetProcAddress":  # only the C front end has addresses to give
        return _unmodelled(name)
    if bindings_use_per_thread_stream():
        function = with_per_thread_default_stream(function)

    declared = with_types_of_bindings(declared)
    converters = [argument_converter(parameter) for parameter in declared.inputs]
    count = len(converters)
    check_lists = list_checker(declared.inputs)
    to_results = result_converter(declared)
    statuses = status_members(RUNTIME if function.runtime else DRIVER)
    nones = (None,) * len(declared.outputs)

    def simulated(*arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        if keywords or len(arguments) != count:
            arguments = bind_arguments(original, arguments, keywords)
        values = [*map(call, converters, arguments)]
        if check_lists:
            check_lists(values)
        status, outputs = perform(function, values)
        if status or not nones:
            return (statuses[status], *nones)
        return (statuses[0], *to_results(outputs, values))

    simulated.__name__ = simulated.__qualname__ = name
    return simulated


def with_types_of_bindings(declared: signatures.Prototype) -> signatures.Prototype:
    """Return the prototype with cudaLaunchAttributeValue under the name that the binding gives it.

    C's two other names for that union are macros, which the table lacks. The bindings make a class of each.
    """
    name = "cudaStreamAttrValue" if declared.name.startswith("cudaStream") else "cudaKernelNodeAttrValue"
    renamed = (p._replace(base=name) if p.base == "cudaLaunchAttributeValue" else p for p in declared.parameters)
    return declared._replace(parameters=tuple(renamed))


def _unmodelled(name: str) -> Callable[..., Any]:
    def refuse(*arguments: Any, **keywords: Any) -> None:
        raise Unmodelled(f"The simulator does not model {name}. Run this on a GPU.")

    return refuse


def recording_ptx(
    get_cubin: Callable[..., Any], quietly: Callable[[Any], Any] = lambda bare: bare
) -> Callable[..., Any]:
    """Return nvrtcGetCUBIN, wrapped to record each cubin's PTX, so that the simulator can run the cubin."""

    def nvrtcGetCUBIN(prog: Any, cubin: Any) -> Any:
        result = get_cubin(prog, cubin)
        _, size = quietly(nvrtc.nvrtcGetPTXSize)(prog)
        if not int(result[0]) and size and bytes(cubin[:4]) == b"\x7fELF":
            ptx = bytearray(size)
            quietly(nvrtc.nvrtcGetPTX)(prog, ptx)
            remember(cubin, bytes(ptx))
        return result

    nvrtcGetCUBIN.__doc__ = get_cubin.__doc__
    return nvrtcGetCUBIN
