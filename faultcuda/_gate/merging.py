"""Reading the reports of a run's shards, and refusing any set of them that is not one whole run."""

import json
import os
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from faultcuda._compat.cpython import provide_source
from faultcuda._errors import UsageError
from faultcuda._options import GATE_OPTIONS, OPTIONS, Options
from faultcuda._records import Result, from_json, moved, moved_path, without_root

from .accepted import Acceptance
from .shards import ShardRecord

_MAY_DIFFER = ("shard", "device", "report", "log", "jobs", "budget")
_LARGEST = 1 << 30
_AGAIN = "Run every shard from one commit, with the same command but for shard=."


@dataclass
class Merged:
    options: Options
    device: str
    root: Path
    results: list[Result]
    interrupted: bool
    failures: list[str]
    failed_tests: list[str]


def merge_shards(files: list[str], given: Options) -> Merged:
    shards = [(file, _read(file)) for file in files]
    _require_one_run(shards)
    records = [record for _, record in sorted(shards, key=lambda pair: _numbers(pair[1]))]
    first, changed = records[0], (name for name in GATE_OPTIONS if getattr(given, name) != getattr(Options, name))
    budgets = (each.options.budget for each in records if any(result.left for result in each.results))
    options = replace(first.options, shard=None, report=(), log=None, budget=next(budgets, None))
    options = replace(options, **{name: getattr(given, name) for name in changed})
    root = _find_root(first, needs_checkout=bool(options.baseline))
    _provide_sources(shards, root)
    # The gate screens the findings again, by its own baseline and `accept`.
    screened = {"baseline", *(Acceptance.read(each).reason for each in first.options.accept)}
    unfinished = [f"Shard {each.options.shard} did not finish. Run it again." for each in records if each.interrupted]
    results = {}  # Each shard of a CTest suite runs the fixtures.
    for number, record in enumerate(records):
        for index, result in enumerate(moved(record.results, record.root, root)):
            results[(number, index) if result.swept else (result.id, result.outcome)] = result
            for finding in (each for each in result.findings if each.suppressed in screened):
                finding.suppressed = ""
    return Merged(
        options,
        first.device,
        root,
        list(results.values()),
        bool(unfinished),
        [*unfinished, *dict.fromkeys(failure for each in records for failure in each.failures)],
        sorted(test for each in records for test in each.failed_tests),
    )


def _read(file: str) -> ShardRecord:
    try:
        if os.path.getsize(path := os.path.expanduser(file)) > _LARGEST:
            raise UsageError(f"{file} is larger than the limit of {_LARGEST >> 30} GiB.")
        document = json.loads(Path(path).read_bytes())
        if "shard" not in document and "findings" in document:
            raise UsageError(f"{file} is not the report of a shard. Write it with shard=I/N, or leave it out.")
        if (theirs := document["shard"]["faultcuda"]) != (ours := version("faultcuda")):
            raise UsageError(f"{file} is from faultcuda {theirs}, and this is {ours}. Merge it with its own version.")
        record = from_json(ShardRecord, json.dumps(document["shard"]["record"]))
        _numbers(record)
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Did that shard write its report?") from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise UsageError(f"{file} is not a whole JSON report of faultcuda's. Run that shard again.") from None
    return record


def _numbers(record: ShardRecord) -> tuple[int, int]:
    index, count = map(int, str(record.options.shard).split("/"))
    return index, count


def _require_one_run(shards: list[tuple[str, ShardRecord]]) -> None:
    (first_file, first), seen = shards[0], dict[int, str]()
    for file, record in shards:
        index, count = _numbers(record)
        if difference := _difference(first, record):
            raise UsageError(f"{file} (shard {index}/{count}) does not match {first_file}: {difference}. {_AGAIN}")
        if index in seen:
            raise UsageError(f"Shard {index}/{count} is repeated: it is in {seen[index]} and in {file}. Give it once.")
        seen[index] = file
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if index not in seen]:
        names = f"Shards {', '.join(missing)} are" if missing[1:] else f"Shard {missing[0]} is"
        raise UsageError(f"{names} missing. Give the JSON report of each of the {count} shards.")


def _difference(first: ShardRecord, other: ShardRecord) -> str:
    def facts(record: ShardRecord) -> dict[str, str]:
        options = {each.flag: getattr(record.options, each.name) for each in OPTIONS if each.name not in _MAY_DIFFER}
        all_facts = {"the number of shards": _numbers(record)[1], "the device": record.device, **options}
        return {name: without_root(str(value), record.root) for name, value in all_facts.items()}

    usual = facts(first)
    for name, value in facts(other).items():
        if value != usual[name]:
            return f"{name} is {value}, and not {usual[name]}"
    # An interrupted one may not have listed its tests, and fails the gate anyway.
    is_alike = first.digest == other.digest or first.interrupted or other.interrupted
    return "" if is_alike else "it is a share of other tests"


def _find_root(record: ShardRecord, *, needs_checkout: bool) -> Path:
    """Return where the project is on this machine: as far from here as it was from the shard's folder, or unmoved."""
    here = Path(os.path.normpath(Path.cwd() / os.path.relpath(record.root, record.folder)))
    files = [result.id.partition("::")[0] for result in record.results if ".py::" in result.id]
    for root in here, Path(record.root):
        if all((root / file).exists() for file in files):
            return root
    if needs_checkout:
        raise UsageError(f"A baseline needs the project's files, and {here} has no {files[0]}. Merge in a checkout.")
    return here


def _provide_sources(shards: list[tuple[str, ShardRecord]], root: Path) -> None:
    texts: dict[str, tuple[str, str]] = {}
    for file, record in shards:
        for path, text in record.sources.items():
            earlier, known = texts.setdefault(path := moved_path(path, record.root, root), (file, text))
            if known != text:
                raise UsageError(f"{file} does not match {earlier}: they saw different versions of {path}. {_AGAIN}")
            provide_source(path, text)
