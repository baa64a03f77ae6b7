"""`shard=I/N`: a share of the tests, and what its report keeps so that `faultcuda merge` can judge all as one run."""

import hashlib
import json
import linecache
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from faultcuda._options import Options
from faultcuda._records import Report, Result, Stack, to_json, with_stacks, without_root


@dataclass
class Share:
    """The sorted tests are dealt out in turn, so each machine picks its own whatever order it finds them in."""

    tests: set[str] = field(default_factory=set)
    digest: str = ""
    """Of all shards' tests together."""

    @classmethod
    def of(cls, tests: Iterable[str], shard: str, root: Path) -> "Share":
        index, count = map(int, shard.split("/"))
        named = sorted((without_root(test, root), test) for test in set(tests))
        digest = hashlib.sha256(ascii([name for name, _ in named]).encode()).hexdigest()
        return cls({test for _, test in named[index - 1 :: count]}, digest)


@dataclass
class ShardRecord:
    options: Options
    device: str
    root: str
    folder: str
    """Where it was started."""
    digest: str
    results: list[Result]
    interrupted: bool
    failures: list[str]
    """Its runner's own reasons to fail the gate."""
    failed_tests: list[str]
    """Those that failed by themselves, which is in pytest's exit status and not in the gate."""
    sources: dict[str, str]
    """The text of each file that its findings blame. Another machine may not have the dependencies."""


def describe_shard(
    report: Report, options: Options, folder: Path, share: Share, failures: list[str], failed_tests: list[str]
) -> dict[str, object]:
    """Return the field `shard` of a JSON report."""
    from importlib.metadata import version

    paths: set[str] = set()

    def note(stack: Stack) -> Stack:
        paths.update(frame.path for frame in stack if frame.line)
        return stack

    with_stacks(
        [(each.blamed, each.site, each.inexact_causes) for each in (*report.findings, *report.suppressed)], note
    )
    with_stacks([site.call.site for site in report.sites], note)
    sources = {path: "".join(linecache.getlines(path)) for path in sorted(paths) if os.path.isfile(path)}
    where = report.device, str(report.root), str(folder), share.digest
    record = ShardRecord(options, *where, report.results, report.interrupted, failures, failed_tests, sources)
    return {"name": options.shard, "faultcuda": version("faultcuda"), "record": json.loads(to_json(record))}
