"""The exceptions for a module that is not valid, and for a kernel that fails."""

from faultcuda._errors import FaultcudaError


class InvalidPtx(FaultcudaError):
    """The text is not PTX: CUDA_ERROR_INVALID_PTX. The message suits the JIT's error log."""


class NewerPtx(InvalidPtx):
    """Its version is newer than the driver's: CUDA_ERROR_UNSUPPORTED_PTX_VERSION."""


class KernelFault(FaultcudaError):
    """A kernel did something that gives a sticky error on a GPU.

    The message names the kernel, the thread and the address.
    """

    def __init__(self, code: int, message: str, address: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.address = address  # of a bad access to global memory, so that the caller can say who freed it


class ThreadFault(Exception):
    """One thread failed in an instruction. The scheduler adds the kernel and the line, and raises a KernelFault."""

    def __init__(self, code: int, what: str, lane: int, address: int | None = None) -> None:
        super().__init__(what)
        self.code = code
        self.lane = lane
        self.address = address
