"""The one place where a status becomes an exception."""

from typing import Any

from cuda.bindings import runtime

# What every cuda-python function returns: the status, then the outputs.
Result = tuple[Any, ...]


class CudaError(RuntimeError):
    """A CUDA call failed. `status` is the enum of the runtime, the driver or another library."""

    def __init__(self, message: str, status: Any) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.status.name}"


def succeeded(result: Result) -> bool:
    """Take a call's status, so that a failure is not found again as the runtime's last error."""
    status = result[0]
    if int(status) and isinstance(status, runtime.cudaError_t):
        runtime.cudaGetLastError()
    return not int(status)


def check(result: Result, action: str = "make a CUDA call") -> Any:
    """Return a cuda-python call's output (None, one value or a tuple), or raise CudaError."""
    status, *outputs = result
    if not succeeded(result):
        raise CudaError(f"could not {action}", status)
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None
