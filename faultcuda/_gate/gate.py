"""Deciding whether a run passes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pluggy

from faultcuda._errors import UsageError, describe_failure
from faultcuda._errors.log import log
from faultcuda._options import Options
from faultcuda._options.values import plural, read_as
from faultcuda._records import Finding, Report, Result

from . import files, reasons
from .accepted import Acceptance
from .baseline import entries_for, read_baseline, write_baseline
from .review import review, tests_to_recheck


class Gate:
    def __init__(self, options: Options, root: Path, device: str, hooks: pluggy.PluginManager) -> None:
        """Refuse bad files now, before any time is spent on a sweep."""
        self._options = replace(options, only=tuple(str(files.given_path(path)) for path in options.only))
        self._root, self._device, self._hooks = root, device, hooks
        self._accepted = [read_as("accept", each, Acceptance.read) for each in options.accept]
        self._reports = list(dict.fromkeys(map(files.given_path, options.report)))
        self._baseline = files.given_path(options.baseline) if options.baseline else None
        if options.write_baseline and not self._baseline:
            raise UsageError("write-baseline needs to know the file: add baseline=PATH.")
        self._known = read_baseline(self._baseline, required=not options.write_baseline) if self._baseline else {}
        self.must_recheck = tests_to_recheck(self._known, self._options, root, device)
        """Whether a test has to make its own trials at `depth=quick`, to show if a known finding is still there."""
        if self._baseline and options.write_baseline:
            files.check_writable("baseline", self._baseline, replacing=True)
        for path in self._reports:
            files.check_writable("report", path)
            if self._baseline and os.path.realpath(path) == os.path.realpath(self._baseline):
                raise UsageError(f"The report {path} would overwrite the baseline. Choose another path.")

    def screen(self, result: Result) -> list[Finding]:
        """Mark the findings that are accepted or in the baseline, and return those that fail the test."""
        for finding in result.findings:
            finding.suppressed = finding.suppressed or self._why_suppressed(finding)
        for description in result.internal_errors:
            log.error("%s: %s", result.id, description)
        return [finding for finding in result.findings if finding.fails(strict=self._options.strict)]

    def describe(self, findings: list[Finding]) -> str:
        """Return the text that a test with these findings fails with."""
        try:
            return str(self._hooks.hook.faultcuda_describe(findings=findings, root=self._root))
        except Exception as error:
            return "\n".join([*map(str, findings), self._reporter_failure(error)])

    def summarize(self, report: Report) -> list[str]:
        """Return the texts for the terminal. A reporter that raises fails the gate."""
        try:
            return list(reversed(self._hooks.hook.faultcuda_summarize(report=report)))
        except Exception as error:
            report.failures.append(self._reporter_failure(error))
            return [*map(str, report.findings), *(f"Gate failed: {reason}" for reason in report.failures)]

    def close(
        self, results: list[Result], interrupted: bool, failures: Sequence[str] = (), *, is_excused: bool = False
    ) -> Report:
        """Judge the whole run, and write the baseline and the reports.

        `failures` are its runner's own reasons. A run that is excused need not prove anything.
        """
        ordered, options = sorted(results, key=lambda result: result.id), self._options
        report = Report(self._device, self._root, ordered, interrupted, strict=options.strict)
        doubt = reasons.proves_nothing(report, options)
        shortfall = "" if is_excused else doubt or reasons.low_coverage(report, options)
        found = reasons.new_findings(report, options), shortfall
        report.failures = [*filter(None, found), *failures]
        if self._baseline:
            self._review_baseline(self._baseline, report, conclusive=not doubt)
        for path in self._reports:
            self._write_report(path, report)
        return report

    def _why_suppressed(self, finding: Finding) -> str:
        if acceptance := next((each for each in self._accepted if each.covers(finding)), None):
            return f"accepted: {acceptance}"
        is_known = self._known and not self._known.keys().isdisjoint(entries_for(finding, self._root))
        return "baseline" if is_known or self._options.write_baseline else ""

    def _reporter_failure(self, error: Exception) -> str:
        log.error("%s", description := describe_failure(error, "a reporter"))
        return reasons.own_failure(description, self._options)

    def _review_baseline(self, path: Path, report: Report, *, conclusive: bool) -> None:
        if not self._options.write_baseline:
            current = review(self._known, report, self._options, conclusive=conclusive)
            report.stale = sorted(entry.signature for entry in self._known.keys() - current.keys())
            return
        try:
            # A sweep is long, and the file may have changed meanwhile.
            known = read_baseline(path, required=False)
            current = review(known, report, self._options, conclusive=conclusive)
            write_baseline(path, current)
        except UsageError as error:
            report.failures.append(str(error))
        except OSError as error:
            report.failures.append(f"Cannot write the baseline {path}: {error.strerror}.")
        else:
            change = f"{len(current.keys() - known.keys())} added, {len(known.keys() - current.keys())} removed"
            report.notes.append(f"Wrote the baseline {path}: {plural(len(current), 'finding')} ({change}).")

    def _write_report(self, path: Path, report: Report) -> None:
        try:
            files.write(path, self._hooks.hook.faultcuda_render(report=report, path=path))
        except OSError as error:
            report.failures.append(f"Cannot write the report {path}: {error.strerror}.")
        except Exception as error:
            report.failures.append(self._reporter_failure(error))
        else:
            report.notes.append(f"Wrote the report {path}.")
