"""Deciding whether a run passes."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pluggy

from faultcuda._errors import UsageError, describe_failure
from faultcuda._errors.log import log
from faultcuda._options import Options
from faultcuda._options.values import plural, read_as
from faultcuda._records import Attempt, Call, Finding, Report, Result, Verdict, site_key

from . import files, reasons
from .accepted import Acceptance
from .baseline import Baseline, entries_for, read_baseline, write_baseline
from .review import review, tests_to_recheck
from .shards import Share, describe_shard


class Gate:
    def __init__(self, options: Options, root: Path, device: str, hooks: pluggy.PluginManager) -> None:
        self._given, self._folder = options, Path.cwd()
        self.share = Share()
        """With `shard=`, its runner sets this."""
        self._examples: dict[object, Call] = {}
        self._attempts: dict[Attempt, Attempt] = {}
        self._options = replace(options, only=tuple(str(files.given_path(path)) for path in options.only))
        self._root, self._device, self._hooks = root, device, hooks
        self._accepted = [read_as("accept", each, Acceptance.read) for each in options.accept]
        self._reports = list(dict.fromkeys(map(files.given_path, options.report)))
        self._baseline = files.given_path(options.baseline) if options.baseline else None
        if options.write_baseline and not self._baseline:
            raise UsageError("write-baseline needs to know the file: add baseline=PATH.")
        if options.write_baseline and options.shard:
            raise UsageError("A shard cannot write the baseline. Give write-baseline to `faultcuda merge`.")
        self.know({})

    def open_files(self) -> None:
        """Read the baseline, and refuse bad files before any time is spent on a sweep."""
        is_written = self._options.write_baseline
        if self._baseline:
            self.know(read_baseline(self._baseline, required=not is_written))
        if self._baseline and is_written:
            files.check_writable("baseline", self._baseline, replacing=True)
        for path in self._reports:
            files.check_writable("report", path)
            if self._baseline and os.path.realpath(path) == os.path.realpath(self._baseline):
                raise UsageError(f"The report {path} would overwrite the baseline. Choose another path.")

    def know(self, known: Baseline) -> None:
        """An xdist worker, which may be on another machine, is told the baseline instead."""
        self.known = known
        self.must_recheck = tests_to_recheck(known, self._options, self._root, self._device)
        """Whether a test has to make its own trials at `depth=quick`, to show if a known finding is still there."""

    def compact(self, result: Result) -> Result:
        """Have it share what it says of its sites with earlier results, so that a session's memory stays small."""

        def example(call: Call) -> Call:
            return self._examples.setdefault(site_key(call), call)

        counts = Counter[tuple[Call, str, Verdict, tuple[str, ...]]]()
        for each in result.attempts:
            counts[example(each.call), each.error, each.verdict, each.kinds] += each.count
        attempts = (Attempt(*key, count) for key, count in counts.items())
        result.attempts = [self._attempts.setdefault(each, each) for each in attempts]
        result.unswept = list(dict.fromkeys(map(example, result.unswept)))
        return result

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
        self,
        results: list[Result],
        interrupted: bool,
        failures: Sequence[str] = (),
        *,
        is_excused: bool = False,
        failed_tests: Sequence[str] = (),
    ) -> Report:
        """Judge the whole run, and write the baseline and the reports.

        `failures` are its runner's own reasons. A run that is excused need not prove anything.
        """
        ordered, options = sorted(results, key=lambda result: result.id), self._options
        report = Report(self._device, self._root, ordered, interrupted, strict=options.strict)
        report.narrowed_by = (
            " and ".join(f"{name}=" for name in ("only", "changed") if getattr(options, name)) or "only="
        )
        report.notes += reasons.what_was_left(report, options)
        doubt = reasons.proves_nothing(report, options)
        shortfall = "" if is_excused else doubt or reasons.low_coverage(report, options)
        if options.shard:
            shortfall = reasons.did_not_finish(report, options)
            report.shard = describe_shard(report, self._given, self._folder, self.share, [*failures], [*failed_tests])
            report.notes.append(
                f"This is shard {options.shard}. `faultcuda merge` judges the coverage of all together."
            )
        found = reasons.new_findings(report, options), shortfall
        report.failures = [*filter(None, found), *failures]
        if self._baseline:
            self._review_baseline(self._baseline, report, conclusive=not doubt)
        for path in self._reports:
            self._write_report(path, report)
        return report

    def _why_suppressed(self, finding: Finding) -> str:
        if acceptance := next((each for each in self._accepted if each.covers(finding)), None):
            return acceptance.reason
        is_known = self.known and not self.known.keys().isdisjoint(entries_for(finding, self._root))
        return "baseline" if is_known or self._options.write_baseline else ""

    def _reporter_failure(self, error: Exception) -> str:
        log.error("%s", description := describe_failure(error, "a reporter"))
        return reasons.own_failure(description, self._options)

    def _review_baseline(self, path: Path, report: Report, *, conclusive: bool) -> None:
        if not self._options.write_baseline:
            current = review(self.known, report, self._options, conclusive=conclusive)
            report.stale = sorted(entry.signature for entry in self.known.keys() - current.keys())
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
