"""Deciding whether a run passes."""

import os
from dataclasses import replace
from pathlib import Path

import pluggy

from .._errors import UsageError
from .._options import Options
from .._records import Finding, Report, Result
from .._values import plural
from . import files
from .baseline import read_baseline, write_baseline
from .review import review


class Gate:
    def __init__(self, options: Options, root: Path, device: str, hooks: pluggy.PluginManager) -> None:
        """Refuse bad files now, before any time is spent on a sweep."""
        self._options = replace(options, only=tuple(str(files.given_path(path)) for path in options.only))
        self._root, self._device, self._hooks = root, device, hooks
        self._reports = list(dict.fromkeys(map(files.given_path, options.report)))
        self._baseline = files.given_path(options.baseline) if options.baseline else None
        if options.write_baseline and not self._baseline:
            raise UsageError("write-baseline needs to know the file: add baseline=PATH.")
        self._known = read_baseline(self._baseline, required=not options.write_baseline) if self._baseline else {}
        if self._baseline and options.write_baseline:
            files.check_writable("baseline", self._baseline, replacing=True)
        for path in self._reports:
            files.check_writable("report", path)
            if self._baseline and os.path.realpath(path) == os.path.realpath(self._baseline):
                raise UsageError(f"The report {path} would overwrite the baseline. Choose another path.")

    def screen(self, result: Result) -> list[Finding]:
        """Mark the findings that the baseline knows, and return those that fail the test."""
        for finding in result.findings:
            if not finding.suppressed and (self._options.write_baseline or self._is_known(finding)):
                finding.suppressed = "baseline"
        return [finding for finding in result.findings if finding.fails(strict=self._options.strict)]

    def close(self, results: list[Result], interrupted: bool) -> Report:
        """Judge the whole run, and write the baseline and the reports."""
        ordered = sorted(results, key=lambda result: result.id)
        report = Report(self._device, self._root, ordered, interrupted, strict=self._options.strict)
        doubt = "The run was interrupted." if interrupted else self._doubt(ordered)
        report.failures = list(filter(None, [self._new_findings(report), doubt or self._shortfall(report)]))
        if self._baseline:
            self._review_baseline(self._baseline, report, conclusive=not doubt)
        for path in self._reports:
            self._write_report(path, report)
        return report

    def _is_known(self, finding: Finding) -> bool:
        return bool(self._known) and finding.signature(self._root) in self._known

    def _new_findings(self, report: Report) -> str:
        failing = [finding for finding in report.findings if finding.fails(strict=report.strict)]
        count, tests = len(report.group(failing)), len({finding.test for finding in failing})
        where = f" in {tests:,} tests" if tests > 1 else ""
        return f"{plural(count, 'new finding' if self._baseline else 'finding')}{where}." if failing else ""

    def _doubt(self, results: list[Result]) -> str:
        """Why a run without findings would prove nothing."""
        swept = [result for result in results if result.swept and result.outcome != "skipped"]
        verdicts = {attempt.verdict for result in swept for attempt in result.attempts}
        if verdicts & {"survived", "failed"} or (self._options.inject and any(result.fired for result in swept)):
            return ""
        passed = [result for result in swept if result.outcome == "passed"]
        if passed and not any(result.calls for result in swept):
            return "The sweep saw no CUDA call. `faultcuda doctor` says which calls can be seen on this machine."
        is_explained = any(finding.kind == "not-fired" for result in results for finding in result.findings)
        if self._options.inject and not any(result.fired for result in results) and (swept or not is_explained):
            specs = " or ".join(self._options.inject)
            hint = " A stack's id changes when its lines move, so sweep again." if "stack=" in specs else ""
            return f"No call matched inject={specs}, so nothing was injected.{hint}"
        if passed:
            hint = "Check only=PATH." if self._options.only and not verdicts else "The notes say why."
            return f"Nothing could be swept: no trial reached a verdict. {hint}"
        if swept or (self._options.sweep and not any(result.fired for result in results)):
            return "Nothing could be swept: nothing passed without faults."
        return ""

    def _shortfall(self, report: Report) -> str:
        limit = self._options.fail_under
        if not limit:
            return ""
        if report.coverage is None:
            return f"fail-under={limit:g} needs a sweep, and nothing was swept."
        if report.coverage < limit:
            return f"Fault-site coverage of {report.coverage_text} is below fail-under={limit:g}."
        return ""

    def _review_baseline(self, path: Path, report: Report, *, conclusive: bool) -> None:
        if not self._options.write_baseline:
            current = review(self._known, report, self._options, conclusive=conclusive)
            report.stale = sorted(self._known.keys() - current.keys())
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
        else:
            report.notes.append(f"Wrote the report {path}.")
