"""The terms in which a module of `libraries/` describes a library."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, StrEnum, auto

from . import status


class Effect(Flag):
    """What a call does, beyond acquiring or releasing its handle. Both shims act on these, and not on names."""

    infallible = auto()
    """It reads errors, versions or addresses, or returns no status. No sweep tries it, and `any` leaves it out."""
    asked_by_runtime = auto()
    """NVIDIA's runtime also makes this driver call for its own purposes, as when it starts."""
    reveals_runtime = auto()
    """Only a binary that holds NVIDIA's runtime makes this call."""

    synchronizes = auto()
    """A kernel's earlier fault shows here."""
    survives_sticky = auto()
    """It still works after a sticky error."""
    survives_sticky_if_empty = auto()
    """The same, for a size of zero only."""
    may_be_refused = auto()
    """It survives a sticky error, and yet a working device can refuse it for lack of resources."""
    defers_sticky = auto()
    """With a sticky error it reports success, and the error shows at the next call that synchronizes."""
    waits_before_sticky = auto()
    """With a sticky error it first waits, since no queued work outlasts a real one."""
    nulls_output = auto()
    """When it fails, it stores null in its output."""
    reads_last_error = auto()
    clears_last_error = auto()
    reports_memory = auto()
    asks_a_pool = auto()
    """A framework's pool answers it, so it can only run out of memory. It stands for what the pool then allocates."""

    switches_context = auto()
    clears_context = auto()
    """It may end a context, and so release all that the context holds."""
    outlives_context = auto()
    """What it acquires belongs to no context, although others of the same kind do."""

    begins_capture = auto()
    ends_capture = auto()
    abandons_capture = auto()
    """It ends a capture of the stream that it releases, as a failure would."""
    adopts_child_graph = auto()
    """It may move a graph into a node, which then owns it."""
    sets_executable = auto()
    """It makes or updates an executable from the `graph` argument, or else destroys the executable."""
    launches_graph = auto()
    """It allocates and frees what the executable's memory nodes say."""

    queues_work = auto()
    """It may return while its work still waits in a stream, where the host or another stream can tell."""
    counts_devices = auto()

    needs_no_device = auto()
    """The real library answers it on the simulator too."""
    reports_info = auto()
    """It can succeed, and store in its `info` that the matrix was singular or that it did not converge."""
    reports_async_error = auto()
    """It can succeed, and leave an error in its communicator."""
    reads_async_error = auto()
    joins_group = auto()
    """When it fails inside a group of calls, so does the group."""
    ends_group = auto()
    """It does so even when it fails."""


class Role(StrEnum):
    """What an argument is, as a row spells it. The roles of handles have a kind, and are explained under `Row`."""

    OUTPUT = "out"
    OTHER = "_"
    STREAM = "stream"
    KERNEL = "kernel"
    GRAPH = "graph"
    LAUNCH_CONFIG = "launch_config"
    """A struct that holds the stream."""
    COUNT = "count"
    """How many handles the output receives."""
    # The call's size in bytes is the product of the rest.
    SIZE = "size"
    HEIGHT = "height"
    """A number, where 0 stands for 1."""
    EXTENT = "extent"
    CHANNEL_FORMAT = "channel_format"
    ARRAY_2D = "array_2d"
    ARRAY_3D = "array_3d"


SIZE_ROLES = (Role.SIZE, Role.HEIGHT, Role.EXTENT, Role.CHANNEL_FORMAT, Role.ARRAY_2D, Role.ARRAY_3D)

FAMILY_EFFECTS = {
    "malloc": Effect.nulls_output,
    "host_malloc": Effect.nulls_output,
    "create": Effect(0),
    "destroy": Effect(0),
    "launch": Effect.defers_sticky | Effect.queues_work,
    "copy": Effect(0),
    "sync": Effect.waits_before_sticky,
    "capture": Effect(0),
    "init": Effect(0),
}
"""The families, and the effects that all members of each have."""

Row = tuple[str, str] | tuple[str, str, str]
"""A group of functions that behave alike: their names, their leading C arguments, and any effects.

Each is a list of words. An argument is a `Role`, or one of:

    +KIND   an output that receives a new resource
    =KIND   an input that becomes a resource
    -KIND   an input that is released
"""


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind of resource."""

    name: str
    bad_release: int = status.INVALID_HANDLE
    """The status that CUDA returns for the release of something that is not one."""
    counted: bool = False
    """One handle can be acquired several times, and needs as many releases."""
    lasting: bool = False
    """Programs keep these until they exit, so a survivor proves nothing."""
    in_context: bool = True
    """It is released when the context in which it was acquired ends."""
    forgiving: bool = False
    """CUDA allows the release of one that is gone, or never was."""
    is_int: bool = False
    """Its handle has 32 bits."""
    released_by_address: bool = False
    """Its release takes a pointer to the handle."""

    @property
    def refusals(self) -> frozenset[int]:
        """CUDA's statuses of a release which mean that the handle was not a live one of this kind."""
        return _REFUSALS if self.counted else _REFUSALS | {self.bad_release}


_REFUSALS = frozenset(
    {
        status.INVALID_VALUE,
        status.INVALID_HOST_POINTER,
        status.INVALID_DEVICE_POINTER,
        status.INVALID_HANDLE,
        status.NOT_REGISTERED,
    }
)


USUAL_EQUIVALENTS = {
    "oom": "alloc_failed",
    "unloading": "not_initialized",
    "no_device": "not_initialized",
    "no_kernel_image": "arch_mismatch",
    "illegal_address": "execution_failed",
}
"""Those of the libraries that name their errors as cuBLAS does."""


@dataclass(frozen=True, eq=False)
class ErrorCodes:
    """One numbering of errors. Libraries may share it."""

    short_names: Mapping[str, int]
    """The words that a spec can use."""
    fallback: int
    """What is returned in place of an error that this numbering lacks."""
    sticky: Collection[int] = ()
    """The errors after which the context cannot be used."""
    breaks_capture: Collection[int] = ()
    equivalents: Mapping[str, str] = field(default_factory=dict)
    """For some of CUDA's short names, its own error that means the same. `illegal_address` is any sticky one."""
    in_progress: int = 0
    """A status that is no failure: the call goes on in the background."""


@dataclass(frozen=True, eq=False)
class Library:
    name: str
    """Also the name of its tables in `signatures/`."""
    file_names: Sequence[str]
    """Its sonames, newest first."""
    status_type: str
    success: int
    errors: ErrorCodes
    functions: Mapping[str | None, Sequence[Row]]
    """The rows, by family. A function needs none unless it has a family, a handle or an effect."""
    handles: Sequence[Kind] = ()
    """The kinds of resource that it adds to the ledger."""
    effects_by_pattern: Mapping[Effect, str] = field(default_factory=dict)
    """For an effect that too many functions have to list, a pattern for the start of their names."""
    substitute_errors: Mapping[int, int] = field(default_factory=dict)
    """For each error of its numbering that it never returns, the nearest that it does."""
    python_module: str = ""
    """The module that binds it for Python."""
    keeps_last_error: bool = False
    """A failure is kept for the thread until the program reads it."""
    starts_lazily: bool = False
    """It initializes inside whichever call comes first."""
    answers_empty_requests: bool = False
    """A synchronous request for no bytes never reaches the device."""
    driver_calls: Callable[[str], Sequence[str]] = lambda name: ()
    """Takes a function's name. Returns the other names under which the stand-in for the driver may see the call."""
    is_redirected: bool = True
    """It has no stand-in: the real one is loaded, and its functions, which begin with `name`, are led to the shim."""
    title: str = ""
    usual_errors: Mapping[str, str] = field(default_factory=dict)
    """What a sweep fails a function with, where its family and its effects do not tell."""
    report_parameter: str = ""
    """A pattern for the type and the name of the parameter through which `reports_info` and the like act."""
    stream_getter: str = ""
    """The symbol that gives the stream of a handle, for the functions that report an `info`."""
    simulator_note: str = ""
    """What a user should know if its work has run on the simulator."""

    def can(self, effect: Effect) -> bool:
        """Return whether any of its functions has an effect."""
        words = (word for rows in self.functions.values() for row in rows for text in row[2:] for word in text.split())
        return effect in self.effects_by_pattern or str(effect.name) in words

    def has_prefix_of(self, name: str) -> bool:
        """Return whether a function or an error could be its own, so that no other name loads its table."""
        return self.is_redirected and name.lower().startswith(self.name)

    @property
    def file_stems(self) -> list[str]:
        """How its files' names begin. A dot, a dash or an underscore follows."""
        return list(dict.fromkeys(name.partition(".")[0] for name in self.file_names))
