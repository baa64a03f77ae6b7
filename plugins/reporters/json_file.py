"""JSON, for scripts. It is the format of any file whose name asks for no other."""

import json
from pathlib import Path
from typing import Any

from faultcuda.plugin import Call, Finding, Frame, Report, Result, Site, hookimpl, source_of


@hookimpl(trylast=True)
def faultcuda_render(report: Report) -> str:
    root = report.root
    document = {
        "version": 1,
        "device": report.device,
        "passed": not report.failures,
        "failures": report.failures,
        "interrupted": report.interrupted,
        "tests": [_test(result) for result in report.results],
        "findings": [_finding(finding, root) for finding in report.findings],
        "suppressed": [_finding(finding, root) | {"reason": finding.suppressed} for finding in report.suppressed],
        "stale": [{"kind": each.kind, "cause": [line._asdict() for line in each.cause]} for each in report.stale],
        "coverage": {
            "percent": report.coverage,
            "covered": report.covered,
            "total": len(report.sites),
            "sites": [_site(site, root) for site in report.sites],
            "unswept": [_call(call, root) for call in report.unswept],
            "unmodelled": report.unmodelled,
            "except_blocks": [frame.location(root) for frame in report.handlers],
        },
    }
    return json.dumps(document | ({"shard": report.shard} if report.shard else {}), indent=2, ensure_ascii=False) + "\n"


def _test(result: Result) -> dict[str, Any]:
    fields = {name: getattr(result, name) for name in ("id", "outcome", "trials", "swept", "calls", "fired", "notes")}
    return fields | {name: value for name in ("shares_with", "left") if (value := getattr(result, name))}


def _finding(finding: Finding, root: Path) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "severity": finding.severity,
        "owner": finding.owner,
        "test": finding.test,
        "message": finding.message,
        "evidence": finding.evidence,
        "site": _location(finding.site, root),
        "replay": finding.replay,
        "fault": finding.fault,
        "function": finding.call.function if finding.call else "",
        "cause": [
            {"site": frame.location(root), "function": frame.function, "source": source_of(frame)}
            for frame in finding.cause
        ],
        "count": finding.count,
        "details": finding.details,
    }


def _site(site: Site, root: Path) -> dict[str, Any]:
    faults = {error: each.verdict for error, each in site.by_error().items()}
    return _call(site.call, root) | {"verdict": site.verdict, "faults": faults}


def _call(call: Call, root: Path) -> dict[str, Any]:
    return {"function": call.function, "site": _location(call.site, root)}


def _location(frame: Frame | None, root: Path) -> str:
    return frame.location(root) if frame else ""
