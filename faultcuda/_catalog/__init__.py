"""What each library's functions do and what its errors mean. Importing this needs only the standard library."""

from .bindings import documented_errors
from .constants import CHANNEL_BYTES, MOVE_CHILD_GRAPH, PER_THREAD_STREAM, NodeType, bindings_use_per_thread_stream
from .errors import (
    INFO,
    REPORTED_ERRORS,
    SHORT_NAMES,
    UNLOADING,
    Error,
    errors_of,
    find_error,
    status_error,
    status_members,
)
from .functions import (
    ANY,
    FAMILIES,
    FUNCTIONS,
    KINDS,
    Function,
    describe,
    driver_calls,
    library_in_file,
    library_of,
    nameable_functions,
    redirected_library_of,
    unversioned,
)
from .libraries import LIBRARIES, REDIRECTED
from .libraries.driver import LIBRARY as DRIVER
from .libraries.runtime import LIBRARY as RUNTIME
from .library import SIZE_ROLES, Effect, Kind, Library, Role

__all__ = [
    "ANY",
    "CHANNEL_BYTES",
    "DRIVER",
    "FAMILIES",
    "FUNCTIONS",
    "INFO",
    "KINDS",
    "LIBRARIES",
    "MOVE_CHILD_GRAPH",
    "PER_THREAD_STREAM",
    "REDIRECTED",
    "REPORTED_ERRORS",
    "RUNTIME",
    "SHORT_NAMES",
    "SIZE_ROLES",
    "UNLOADING",
    "Effect",
    "Error",
    "Function",
    "Kind",
    "Library",
    "NodeType",
    "Role",
    "bindings_use_per_thread_stream",
    "describe",
    "documented_errors",
    "driver_calls",
    "errors_of",
    "find_error",
    "library_in_file",
    "library_of",
    "nameable_functions",
    "redirected_library_of",
    "status_error",
    "status_members",
    "unversioned",
]
