"""The structs of csrc/bridge.h and csrc/remote.c."""

from ctypes import Structure, c_char, c_int64, c_uint64
from struct import Struct

NOT_STARTED = -1
"""In a request's `refusal`: the runtime has not initialized the driver. In a reply: do that, and ask again."""

REGISTRATION = Struct("I3Q")  # its kind, the binary, the host's address, the name
LIBRARY_CALL = Struct("Q320s64s")  # the library's index in the catalog, the integer words, the floats
HELLO = Struct("4Q")  # the process, the arena's address and its size, the text of FAULTCUDA_CONDITIONS
REPLY = Struct("q3Q")  # the result, the bytes printed, the bytes of a note, whether the note is fatal
HOST_CALL = Struct("5Q")  # the function, three arguments, the thread, or 0 to guard pages


class BridgeRequest(Structure):
    _fields_ = (
        ("symbol", c_char * 64),
        ("args", c_uint64 * 16),
        ("thread", c_uint64),
        ("refusal", c_int64),
        ("caller", c_uint64),
        ("registrations", c_uint64),
        ("registered", c_uint64),
        ("frames", c_uint64),
        ("depth", c_uint64),
        ("holds_gil", c_uint64),
        ("library_call", c_uint64),
    )
