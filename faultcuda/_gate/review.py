"""Bringing a baseline up to date with a run that may have looked at only a part of it."""

import linecache
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from unicodedata import normalize

from faultcuda._options import Options
from faultcuda._records import Outcome, Report, Result, Verdict, without_root

from .baseline import Baseline, Sighting, entries_for

_SHARED = " shared"
"""Marks what a test gave while it shared another's trials. That is all that it can disprove while it does so."""


def review(known: Baseline, report: Report, options: Options, *, conclusive: bool) -> Baseline:
    """Return this run's findings, and the known ones that it does not disprove.

    A run that is not `conclusive`, such as an interrupted one, disproves none.
    """

    def sighting(result: Result, shared: bool) -> Sighting:
        run = _kind_of_run(options, report.root, report.device, swept=result.swept)
        return Sighting(run + _SHARED * shared, _test_name(result.id, report.root))

    thorough = [each for each in report.results if _is_thorough(each) and not (options.changed and each.swept)]
    rechecked = {sighting(result, True) for result in thorough}
    rechecked |= {sighting(each, False) for each in thorough if not each.shares_with}
    is_deleted = cache(lambda test: _is_deleted(test, report.root))
    current: Baseline = {}
    for entry, sightings in known.items():
        standing = {each for each in sightings if not (conclusive and (each in rechecked or is_deleted(each.test)))}
        if standing or not sightings:
            current[entry] = standing
    for result in report.results:
        for finding in result.findings:
            if finding.suppressed in ("", "baseline"):
                exact, *inexact = entries_for(finding, report.root)
                # Writing the baseline replaces an entry in the older, inexact format. Until then it is in use.
                for entry in exact, *(each for each in inexact if each in known and not options.write_baseline):
                    current.setdefault(entry, set()).add(sighting(result, bool(result.shares_with)))
    return current


def tests_to_recheck(known: Baseline, options: Options, root: Path, device: str) -> Callable[[str], bool]:
    """Return what tells whether a test gave a known finding in trials of its own, in a sweep like this one."""
    run = _kind_of_run(options, root, device, swept=True)
    tests = {each.test for sightings in known.values() for each in sightings if each.run == run}
    return lambda test: _test_name(test, root) in tests


def _kind_of_run(options: Options, root: Path, device: str, *, swept: bool) -> str:
    scope = "".join(
        [f" depth={options.depth}"] * (options.depth != "sites")
        + sorted(f" only={os.path.relpath(path, root)}" for path in options.only)
    )
    faults = "".join(sorted(f" inject={spec}" for spec in options.inject))
    return normalize("NFC", f"{device} {'sweep' + scope if swept else 'run'}{faults}")


def _test_name(test: str, root: Path) -> str:
    return normalize("NFC", without_root(test, root))


def _is_thorough(result: Result) -> bool:
    """Return whether a finding that the test did not give is really gone."""
    if (
        result.outcome != Outcome.PASSED
        or result.internal_errors
        or result.left
        or (result.swept and result.calls and not (result.trials or result.shares_with))
    ):
        return False
    return all(each.verdict in (Verdict.SURVIVED, Verdict.FAILED) for each in result.attempts if each.error)


def _is_deleted(test: str, root: Path) -> bool:
    """Whether its file no longer defines it. To the results, a deleted test looks like one that was not selected."""
    if not (match := re.match(r"([^\s:]+\.py)::(\w+)(?:$|::|\[)", test)):
        return False
    text = "".join(linecache.getlines(str(root / match[1])))
    return not re.search(rf"\b{match[2]}\b|import \*", text)
