"""The base of every owner."""

from collections.abc import Callable
from typing import Any, NoReturn, Self

from ._status import Result, check, succeeded


class CudaHandle:
    """Owns one handle, and passes it to `destroy` exactly once.

    `reset()` and assigning to `handle` raise if CUDA refuses. `close()`, leaving a `with` block and the finalizer
    ignore the status: they run while another error unwinds or the runtime unloads, and no check can foresee that.
    """

    _handle: Any = None  # What the finalizer sees when a constructor raised.

    def __init__(self, handle: Any, destroy: Callable[[Any], Result]) -> None:
        self._destroy = destroy
        self._handle = handle

    @property
    def handle(self) -> Any:
        """The value to pass to cuda-python."""
        if self._handle is None:
            raise ValueError(f"this {type(self).__name__} holds no handle: it was closed, reset or detached")
        return self._handle

    @handle.setter
    def handle(self, handle: Any) -> None:
        self.reset(handle)

    def reset(self, handle: Any = None) -> None:
        """Release the handle and own `handle` instead, even if the release raises."""
        old, self._handle = self._handle, handle
        if old is not None and (handle is None or int(handle) != int(old)):
            check(self._destroy(old), f"release a {type(self).__name__}")

    def detach(self) -> Any:
        """Return the handle, which is now the caller's to release."""
        handle, self._handle = self.handle, None
        return handle

    def close(self) -> None:
        """Release the handle, whatever CUDA answers."""
        handle, self._handle = self._handle, None
        if handle is not None:
            succeeded(self._destroy(handle))

    def __bool__(self) -> bool:
        return self._handle is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        # Late in shutdown any global may be gone, `suppress` and `Exception` too. The process's end frees the rest.
        try:  # noqa: SIM105
            self.close()
        except:  # noqa: E722
            pass

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled: both copies would release its handle")
