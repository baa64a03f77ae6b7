"""JUnit XML, for commands. Under pytest, its own `--junitxml` shows the findings as test failures."""

from pathlib import Path
from xml.etree import ElementTree

from faultcuda.plugin import Finding, Outcome, Report, hookimpl

from .terminal import faultcuda_describe
from .wording import harmless


@hookimpl
def faultcuda_render(report: Report, path: Path) -> str | None:
    if path.suffix.lower() != ".xml":
        return None
    suites = ElementTree.Element("testsuites")
    suite = _add(suites, "testsuite", name="faultcuda")
    _add(_add(suite, "properties"), "property", name="device", value=report.device)
    for result in report.results:
        case = _add(suite, "testcase", classname="faultcuda", name=result.id)
        failing = [finding for finding in result.findings if finding.fails(strict=report.strict)]
        others = [finding for finding in result.findings if not finding.fails(strict=report.strict)]
        if failing:
            _add(case, "failure", faultcuda_describe(failing, report.root), message=_brief(failing))
        elif result.outcome in (Outcome.SKIPPED, Outcome.XFAILED):
            _add(case, "skipped", message=result.outcome)
        elif not result.outcome:
            _add(case, "skipped", message="interrupted" if report.interrupted else "its outcome is not known")
        elif result.outcome not in (Outcome.PASSED, Outcome.XPASSED):
            _add(case, "error", message=f"It {result.outcome}.")
        if output := [*result.notes, *[faultcuda_describe(others, report.root)] * bool(others)]:
            _add(case, "system-out", "\n".join(output))
    if report.failures and suite.find("*/failure") is None:
        case = _add(suite, "testcase", classname="faultcuda", name="gate")
        _add(case, "failure", "\n".join(report.failures), message=report.failures[0])
    for name, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(name, str(len(suite.findall(f".//{tag}"))))
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(suites, encoding="unicode")}\n'


def _brief(findings: list[Finding]) -> str:
    return "; ".join(map(str, findings))


def _add(parent: ElementTree.Element, tag: str, text: str = "", **attributes: str) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag, {name: harmless(value) for name, value in attributes.items()})
    element.text = harmless(text)
    return element
