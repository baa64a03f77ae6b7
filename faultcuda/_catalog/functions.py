"""The table's rows as objects."""

import re
from dataclasses import dataclass
from enum import Flag, auto

from .table import BEHIND, ROWS, SURVIVES_STICKY

FAMILIES = (*filter(None, ROWS), "any")
_SURVIVES_STICKY = re.compile(f"cu(da)?({SURVIVES_STICKY})")


class Effect(Flag):
    synchronizes = auto()
    """A kernel's earlier fault shows here."""
    survives_sticky = auto()
    infallible = auto()
    """It needs no working device, so only its own name selects it."""
    begins_capture = auto()
    ends_capture = auto()
    switches_context = auto()
    clears_context = auto()
    """It may end a context, and so release all that the context holds."""
    reads_last_error = auto()
    clears_last_error = auto()
    reports_memory = auto()


_NO_EFFECT = Effect(0)


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind of resource."""

    name: str
    bad_release: str = "invalid_handle"
    """What CUDA answers to the release of something that is not one."""
    counted: bool = False
    """One handle can be acquired several times, and needs as many releases."""
    lasting: bool = False
    """Programs keep these until they exit, so a survivor proves nothing."""
    in_context: bool = True
    forgiving: bool = False
    """CUDA allows the release of one that is gone, or never was."""


_UNUSUAL_KINDS = [
    Kind("memory", "invalid_value"),
    Kind("pinned_memory", "invalid_value"),
    Kind("registered_memory", "host_memory_not_registered"),
    Kind("ipc_memory", "invalid_value", counted=True),
    Kind("physical_memory", "invalid_value", counted=True, in_context=False),
    Kind("address_range", "invalid_value", in_context=False),
    Kind("mapping", "invalid_value", in_context=False, forgiving=True),
    Kind("pool", "invalid_value", in_context=False),
    Kind("graph", "invalid_value", in_context=False),
    Kind("graph_executable", "invalid_value"),
    Kind("module", lasting=True),
    Kind("library", lasting=True, in_context=False),
    Kind("context", "invalid_context", lasting=True, in_context=False),
    Kind("green_context", "invalid_context", lasting=True, in_context=False),
    Kind("primary_context", "invalid_context", counted=True, lasting=True, in_context=False),
]
KINDS = {kind.name: kind for kind in _UNUSUAL_KINDS}


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    family: str | None = None
    arguments: tuple[str, ...] = ()
    """The roles of its leading C arguments, as the table spells them."""
    effects: Effect = _NO_EFFECT

    @property
    def is_runtime(self) -> bool:
        return self.name.startswith("cuda")

    @property
    def can_fail(self) -> bool:
        return Effect.infallible not in self.effects

    @property
    def acquires(self) -> Kind | None:
        return self._kind("+=")

    @property
    def releases(self) -> Kind | None:
        return self._kind("-")

    def inputs(self, *roles: str) -> list[int]:
        """Where the roles stand among cuda-python's arguments, which leave the outputs out."""
        inputs = (role for role in self.arguments if role != "out" and role[0] != "+")
        return [index for index, role in enumerate(inputs) if role.startswith(roles)]

    def _kind(self, signs: str) -> Kind | None:
        return next((KINDS[role[1:]] for role in self.arguments if role[0] in signs), None)


def _by_name(name: str) -> Effect:
    return Effect.survives_sticky if _SURVIVES_STICKY.match(name) else _NO_EFFECT


def _read_table() -> dict[str, Function]:
    functions = {}
    for family, rows in ROWS.items():
        for names, arguments, *effects in rows:
            roles = tuple(arguments.split())
            KINDS.update({role[1:]: Kind(role[1:]) for role in roles if role[0] in "+=-" and role[1:] not in KINDS})
            flags = Effect(sum(Effect[word].value for word in "".join(effects).split()))
            functions.update({name: Function(name, family, roles, flags | _by_name(name)) for name in names.split()})
    return functions


FUNCTIONS = _read_table()
_BEHIND = {name: calls.split() for names, calls in BEHIND.items() for name in names.split()}


def describe(name: str) -> Function:
    """A function with no row has no family, but is still traced and can be failed by name."""
    return FUNCTIONS.get(name) or Function(name, effects=_by_name(name))


def driver_calls(name: str) -> list[str]:
    """The driver functions through which a call to `name` reaches the driver."""
    return _BEHIND.get(name) or [name.replace("cuda", "cu", 1)]
