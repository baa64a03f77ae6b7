"""The file of known findings."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from unicodedata import normalize

from faultcuda._errors import UsageError
from faultcuda._records import Finding, Line, Signature

from .files import write_atomically

T = TypeVar("T")

VERSION = 1
_LARGEST = 64 << 20
_JSON_NAMES = {dict: "an object", list: "a list", str: "text", int: "a whole number"}


class Sighting(NamedTuple):
    """Where a finding occurred. It plays no part in matching: it tells a fixed bug from one that was not looked for."""

    run: str
    """The kind of run, such as `sim sweep`."""
    test: str


class Entry(NamedTuple):
    signature: Signature
    is_exact: bool = True
    """False in the older format, whose cause may stop at a wrapper and does not number identical lines."""


Baseline = dict[Entry, set[Sighting]]


def entries_for(finding: Finding, root: Path) -> list[Entry]:
    """Return the entries that would suppress a finding. The first is the one to write."""
    return [Entry(finding.signature(root)), *(Entry(each, False) for each in finding.inexact_signatures(root))]


def read_baseline(path: Path, *, required: bool) -> Baseline:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST + 1)
    except FileNotFoundError:
        if required:
            raise UsageError(f"The baseline {path} does not exist. Add write-baseline to create it.") from None
        return {}
    except OSError as error:
        raise UsageError(f"Cannot read the baseline {path}: {error.strerror}.") from None
    if len(content) > _LARGEST:
        raise UsageError(f"The baseline {path} is larger than the limit of {_LARGEST >> 20} MiB.")
    try:
        document = json.loads(content)
        version = _field(document, "version", int)
        if version <= VERSION:
            return from_document(document)
    except (ValueError, RecursionError) as error:
        cause = "it has merge conflict markers" if b"\n<<<<<<< " in b"\n" + content else error
        cure = "Restore it, or delete it and add write-baseline."
        raise UsageError(f"The baseline {path} is damaged: {cause if content else 'it is empty'}. {cure}") from None
    raise UsageError(
        f"The baseline {path} has version {version}, from a newer faultcuda; this one reads version {VERSION}. "
        "Upgrade faultcuda."
    )


def from_document(document: dict[str, Any]) -> Baseline:
    if document["version"] != VERSION:
        raise ValueError(f"there is no version {document['version']}")
    baseline: Baseline = {}
    for number, entry in enumerate(_field(document, "known", list), 1):
        try:
            key = Entry(_read_signature(entry), entry.get("exact") is True)
            baseline.setdefault(key, set()).update(_read_sightings(entry))
        except ValueError as error:
            raise ValueError(f"in entry {number}, {error}") from None
    return baseline


def _read_signature(entry: object) -> Signature:
    cause = tuple(Line(*(_field(line, name, str) for name in Line._fields)) for line in _field(entry, "cause", list))
    if not cause:
        raise ValueError('"cause" is empty')
    return Signature(_field(entry, "kind", str), cause).normalized()


def _read_sightings(entry: object) -> set[Sighting]:
    seen = _field(entry, "seen", dict)
    sightings = [Sighting(run, test) for run in seen for test in _field(seen, run, list)]
    if not all(isinstance(each.test, str) for each in sightings):
        raise ValueError('"seen" must list test ids')
    return {Sighting(*(normalize("NFC", text) for text in each)) for each in sightings}


def _field(record: object, name: str, kind: type[T]) -> T:
    value = record.get(name) if isinstance(record, dict) else None
    if type(value) is not kind:
        raise ValueError(f'expected "{name}" to be {_JSON_NAMES[kind]}')
    return value


def write_baseline(path: Path, baseline: Baseline) -> None:
    write_atomically(path, json.dumps(as_document(baseline), indent=2, ensure_ascii=False) + "\n")


def as_document(baseline: Baseline) -> dict[str, Any]:
    known = []
    for entry in sorted(baseline, key=lambda each: (each.signature.cause, each)):
        seen = defaultdict(list)
        for run, test in sorted(baseline[entry]):
            seen[run].append(test)
        kind, cause = entry.signature
        marks = {"exact": True} if entry.is_exact else {}
        known.append({"kind": kind, "cause": [line._asdict() for line in cause], **marks, "seen": dict(seen)})
    return {"version": VERSION, "known": known}
