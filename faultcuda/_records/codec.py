"""Records as JSON. Pickle would be shorter, but it imports modules, which fails late in interpreter shutdown."""

import json
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")

to_json: Callable[[object], str] = json.JSONEncoder(default=vars, separators=(",", ":")).encode


def from_json(kind: type[T], text: str | bytes) -> T:
    record: T = _revive(kind, json.loads(text))
    return record


def _revive(kind: Any, data: Any) -> Any:
    if not isinstance(data, list | dict):
        return data
    origin, members = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _revive(members[0], data)
    if origin in (list, tuple):
        return origin(_revive(members[0], item) for item in data)
    if is_dataclass(kind) and isinstance(kind, type) and isinstance(data, dict):
        hints = _hints(kind)
        return kind(**{name: _revive(hints[name], value) for name, value in data.items()})
    return kind(*data)


@cache
def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)
