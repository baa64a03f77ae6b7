"""Where this Python keeps its frames, so that C can read them without the GIL."""

import ctypes
import sys
import threading
from types import CodeType
from typing import Any

from .layout import struct

_PY_TP_HASH = 59
_OFFSET_NAMES = ("thread_cframe", "current_frame", "frame_code", "frame_previous", "frame_instruction")
# From CPython's pystate.h and pycore_frame.h. Under another version, native calls show no Python frames.
_OFFSETS = {(3, 11): (56, 8, 32, 48, 56), (3, 12): (56, 0, 0, 8, 56), (3, 13): (0, 72, 0, 8, 56)}


def describe_interpreter() -> Any:
    python = struct("python")(main_thread=threading.main_thread().ident)
    offsets = _OFFSETS.get(sys.version_info[:2]) if not sys.abiflags else None
    for name, _ in python._fields_:
        if name == "Py_IsInitialized" or (offsets and "Py" in name):
            setattr(python, name, ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name)))
    for name, offset in zip(_OFFSET_NAMES, offsets or (), strict=False):
        setattr(python, name, offset)
    if offsets:
        code = (lambda: None).__code__
        words = (ctypes.c_uint64 * (CodeType.__basicsize__ // 8)).from_address(id(code))[:]
        python.code_filename, python.code_qualname = (
            8 * words.index(id(s)) for s in (code.co_filename, code.co_qualname)
        )
        get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
            ("PyType_GetSlot", ctypes.pythonapi)
        )
        python.string_hash = get_slot(str, _PY_TP_HASH)
        python.code_instructions = CodeType.__basicsize__
    return python
