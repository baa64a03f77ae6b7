"""Records as JSON. Pickle would be shorter, but it imports modules, which fails late in interpreter shutdown."""

import json
from collections.abc import Callable
from dataclasses import is_dataclass
from enum import EnumType
from functools import cache, lru_cache
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from .calls import Call, Frame, Stack

T = TypeVar("T")

_MOST_STACKS = 8192


def _fields(record: object) -> dict[str, Any]:
    """A call's stack goes as one text, since the same few make up most of every trial's record."""
    return vars(record) | {"stack": _stack_as_text(record.stack)} if type(record) is Call else vars(record)


to_json: Callable[[object], str] = json.JSONEncoder(default=_fields, separators=(",", ":")).encode
_stack_as_text = lru_cache(_MOST_STACKS)(to_json)


@lru_cache(_MOST_STACKS)
def _stack_from_text(text: str) -> Stack:
    return tuple(map(Frame._make, json.loads(text)))


def from_json(kind: type[T], text: str | bytes) -> T:
    record: T = _reviver(kind)(json.loads(text))  # type: ignore[arg-type]
    return record


@cache
def _reviver(kind: Any) -> Callable[[Any], Any]:
    """What makes a value of this type from its JSON form."""
    origin, members = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return lambda data: None if data is None else _reviver(members[0])(data)
    if kind == Stack:
        return lambda data: _stack_from_text(data) if isinstance(data, str) else tuple(map(Frame._make, data))
    if origin in (list, tuple):
        return lambda data: origin(map(_reviver(members[0]), data)) if isinstance(data, list) else data
    if isinstance(kind, EnumType):
        return kind
    if is_dataclass(kind) and isinstance(kind, type):
        fields = {name: _reviver(hint) for name, hint in get_type_hints(kind).items()}
        return lambda data: kind(**{name: fields[name](value) for name, value in data.items()})
    return getattr(kind, "_make", lambda data: data)
