"""Putting findings on a test's reports, and gathering them where the session ends, across xdist too."""

import json
from collections.abc import Generator
from typing import Any

import pytest

from faultcuda._errors import FaultcudaError
from faultcuda._gate.baseline import as_document, from_document
from faultcuda._records import Finding, Report, Result, from_json, moved, to_json
from faultcuda._runners.setup import Setup

_ORDINARY_ENDS = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Verdicts:
    def __init__(self, config: pytest.Config, setup: Setup) -> None:
        self._config, self._setup = config, setup
        self._results: list[Result] = []
        self._failed_tests: list[str] = []
        self._finished = 0
        self._report: Report | None = None
        self._summary: list[str] = []
        self.notes: list[str] = []
        config.pluginmanager.register(self)

    def conclude(self, result: Result, accepted: dict[str, str], reports: list[pytest.TestReport]) -> None:
        report = next((each for each in reports if each.when == "call"), reports[0])
        is_xfail = not result.swept and (
            hasattr(report, "wasxfail") or str(report.longrepr).startswith("[XPASS(strict)]")
        )
        if is_xfail:
            accepted = {finding.kind: "the test is marked xfail" for finding in result.findings}
        failing = self._screen(result, accepted)
        vars(report)["faultcuda_was_sound"] = not report.failed
        if is_xfail and any(finding.is_error for finding in result.findings):
            report.outcome, report.wasxfail = "skipped", getattr(report, "wasxfail", "")
        elif failing:
            text = self._setup.gate.describe(failing)
            vars(report)["faultcuda_text"] = text
            if report.failed and hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection("faultcuda", text)  # type: ignore[union-attr]
            else:
                report.outcome, report.longrepr = "failed", f"{report.longrepr}\n\n{text}" if report.failed else text
        vars(reports[-1]).update(faultcuda=to_json(result), faultcuda_root=str(self._config.rootpath))

    def keep_unfinished(self, result: Result, accepted: dict[str, str]) -> None:
        result.notes.append("its sweep was interrupted")
        self._screen(result, accepted)
        self._results.append(result)

    def _screen(self, result: Result, accepted: dict[str, str]) -> list[Finding]:
        for finding in result.findings:
            if finding.kind in accepted:
                finding.suppressed = f"accepted: {accepted[finding.kind]}"
        return self._setup.gate.screen(result)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self) -> None:
        # The controller has none to tell if only a test module turns the plugin on.
        if told := getattr(self._config, "workerinput", {}).get("faultcuda_baseline"):
            return self._setup.gate.know(from_document(json.loads(told)))
        try:
            self._setup.gate.open_files()
        except FaultcudaError as error:
            raise pytest.UsageError(f"faultcuda: {error}") from None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["faultcuda_baseline"] = json.dumps(as_document(self._setup.gate.known))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failed_tests.append(report.nodeid)

    def pytest_report_header(self) -> list[str]:
        setup = self._setup
        return [
            f"faultcuda: {line}" for line in (setup.describe_device(), setup.project.describe(), *setup.blind_spots())
        ]

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """pytest keeps each report, so the result is taken off it. A remote worker's checkout lies elsewhere."""
        self._finished += report.when == "teardown"
        if report.failed and not getattr(report, "faultcuda_was_sound", False):
            self._failed_tests.append(report.nodeid)
        if (text := vars(report).pop("faultcuda", None)) and not hasattr(self._config, "workerinput"):
            result = moved(from_json(Result, text), vars(report)["faultcuda_root"], self._config.rootpath)
            self._results.append(self._setup.gate.compact(result))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None, None, None]:
        yield
        option = self._config.option
        if (
            hasattr(self._config, "workerinput")
            or option.collectonly
            or option.setuponly
            or exitstatus == pytest.ExitCode.USAGE_ERROR
        ):
            return
        # `merge` does not see a shard's exit status. `-x`, `pytest.exit` or a dead worker leave some of its tests out.
        is_whole = exitstatus in _ORDINARY_ENDS and self._finished >= session.testscollected
        is_interrupted = exitstatus == pytest.ExitCode.INTERRUPTED or bool(self._setup.options.shard and not is_whole)
        self._report = self._setup.gate.close(self._results, is_interrupted, failed_tests=self._failed_tests)
        self._report.notes += [*self.notes, *self._setup.blind_spots()]
        if self._report.results or self._report.failures or self._report.notes:
            self._summary = self._setup.gate.summarize(self._report)
        if self._report.failures and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_terminal_summary")
    def pytest_terminal_summary_of_failures(self, terminalreporter: Any) -> Generator[None, None, None]:
        """One bug can fail many tests, and our section shows it once. JUnit files and editors have had it whole."""
        for report in terminalreporter.stats.get("failed", ()) if self._report else ():
            if text := getattr(report, "faultcuda_text", None):
                brief = "\n".join(line for line in text.splitlines() if line[:1].strip())
                if isinstance(report.longrepr, str):
                    report.longrepr = report.longrepr.replace(text, brief)
                else:
                    sections = report.longrepr.sections
                    sections[:] = [(title, brief if body == text else body, *rest) for title, body, *rest in sections]
        yield

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary:
            terminalreporter.section("faultcuda")
        for text in self._summary:
            terminalreporter.write_line(text)
