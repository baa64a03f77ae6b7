"""Serving the native code of this process, on the simulator that cuda.bindings has too."""

import os
import sys
from _thread import interrupt_main
from collections.abc import Callable
from ctypes import CDLL, CFUNCTYPE, c_int64, c_void_p, cast, py_object, pythonapi

from cuda.bindings.runtime import cudaError_t, cudaGetErrorString

from faultcuda._errors import InternalError, describe_failure
from faultcuda._sim.c.client import Client
from faultcuda._sim.c.nvml import load_nvml
from faultcuda._sim.c.wire import BridgeRequest
from faultcuda._sim.host import Host
from faultcuda._sim.status import NOT_SUPPORTED, UNKNOWN

_PYTHON = ("PyGILState_Ensure", "PyGILState_Release", "PyErr_Fetch", "PyErr_Restore", "Py_AtExit")


def embed(bridge: CDLL, note: Callable[[str], None]) -> None:
    """Have the bridge call this process's simulator. C gets only a status, so messages for the user go to `note`."""
    client: Client | None = None

    is_ending, failure = sys.is_finalizing, Exception  # Python's exit empties the modules, and the builtins.

    def answer(request: int) -> int:
        if client is None:
            return NOT_SUPPORTED
        try:
            result, text, _ = client.answer(BridgeRequest.from_address(request))
        except failure as error:
            if is_ending():
                return 0  # A destructor's call, for something that has gone with the simulator.
            result, text = UNKNOWN, str(InternalError(describe_failure(error, "the simulator")))
        except KeyboardInterrupt:
            interrupt_main()
            return UNKNOWN
        except BaseException as error:  # such as a time limit's, which cannot pass through C
            result, text = UNKNOWN, f"A call to the simulator was cut short by {error!r}."
        if text:
            note(text)
        return result

    callback = CFUNCTYPE(c_int64, c_void_p)(answer)
    pythonapi.Py_IncRef(py_object(callback))  # destructors call it until the interpreter's very end
    functions = [cast(each, c_void_p) for each in (callback, *(pythonapi[name] for name in _PYTHON))]
    bridge.faultcuda_embed((c_void_p * len(functions))(*functions))
    os.register_at_fork(after_in_child=bridge.faultcuda_forked_by_python)
    # cuda-bindings has a runtime of its own, which looks for a driver once, even to word an error. Let it find none.
    cudaGetErrorString(cudaError_t(0))
    client, Host.bridge = Client(sys.executable), bridge
    load_nvml()
