"""Bringing a baseline up to date with a run that may have looked at only a part of it."""

import linecache
import os
import re
from functools import cache
from pathlib import Path
from unicodedata import normalize

from faultcuda._options import Options
from faultcuda._records import Outcome, Report, Result, Verdict

from .baseline import Baseline, Sighting, entries_for


def review(known: Baseline, report: Report, options: Options, *, conclusive: bool) -> Baseline:
    """Return this run's findings, and the known ones that it does not disprove.

    A run that is not `conclusive`, such as an interrupted one, disproves none.
    """
    scope = "".join(
        [f" depth={options.depth}"] * (options.depth != "sites")
        + sorted(f" only={os.path.relpath(path, report.root)}" for path in options.only)
    )
    faults = "".join(sorted(f" inject={spec}" for spec in options.inject))

    def sighting(result: Result) -> Sighting:
        run = f"{report.device} {'sweep' + scope if result.swept else 'run'}{faults}"
        return Sighting(*(normalize("NFC", text) for text in (run, result.id.replace(f"{report.root}/", ""))))

    rechecked = {sighting(result) for result in report.results if _is_thorough(result)}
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
                    current.setdefault(entry, set()).add(sighting(result))
    return current


def _is_thorough(result: Result) -> bool:
    """Return whether a finding that the test did not give is really gone."""
    if (
        result.outcome != Outcome.PASSED
        or result.shares_with
        or result.internal_errors
        or (result.swept and result.calls and not result.trials)
    ):
        return False
    return all(each.verdict in (Verdict.SURVIVED, Verdict.FAILED) for each in result.attempts if each.error)


def _is_deleted(test: str, root: Path) -> bool:
    """Whether its file no longer defines it. To the results, a deleted test looks like one that was not selected."""
    if not (match := re.match(r"([^\s:]+\.py)::(\w+)(?:$|::|\[)", test)):
        return False
    text = "".join(linecache.getlines(str(root / match[1])))
    return not re.search(rf"\b{match[2]}\b|import \*", text)
