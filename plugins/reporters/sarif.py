"""SARIF 2.1.0, as GitHub code scanning reads it: one result for each cause.

Suppressed findings are left out, since GitHub ignores SARIF's `suppressions` and would open an alert for each.
"""

import hashlib
import json
import os
import re
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from faultcuda.plugin import Finding, Frame, Group, Report, first_and_count, hookimpl, project_path

from .wording import about, failure, harmless, place

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_FINGERPRINT_KEYS = ("primaryLocationLineHash", "cause/v1")  # GitHub reads only the first.
_HELP = "Run the replay command in the message to see it happen, and add --pdb to a pytest command to debug it."


@hookimpl
def faultcuda_render(report: Report, path: Path) -> str | None:
    if not path.name.lower().endswith((".sarif", ".sarif.json")):
        return None
    root, groups = report.root, report.group(report.findings)
    # GitHub looks for the files from the top of the repository, which may lie above pytest's root.
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    seen: Counter[str] = Counter()
    results = []
    for group in groups:
        digest = hashlib.sha256(json.dumps(group.first.signature(root)).encode()).hexdigest()[:32]
        seen[digest] += 1
        fingerprints = dict.fromkeys(_FINGERPRINT_KEYS, f"{digest}:{seen[digest]}")
        results.append(_result(group, root, top) | {"partialFingerprints": fingerprints})
    rules = [_rule(kind) for kind in sorted({group.first.kind for group in groups})]
    invocation = {
        "executionSuccessful": not report.interrupted,
        "toolExecutionNotifications": [{"level": "note", "message": _message(text)} for text in report.failures],
    }
    run = {
        "tool": {"driver": {"name": "faultcuda", "version": version("faultcuda"), "rules": rules}},
        "invocations": [invocation],
        "results": results,
        "properties": {"device": report.device, "faultSiteCoverage": report.coverage},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2, ensure_ascii=False) + "\n"


def _rule(kind: str) -> dict[str, Any]:
    summary, usual_fix = about(kind)
    return {
        "id": kind,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": f"{summary}. faultcuda makes CUDA calls fail, and watches what follows."},
        "help": {"text": f"{usual_fix} {_HELP}".strip()},
        "properties": {"tags": ["reliability", "cuda"], "precision": "high"},
    }


def _result(group: Group, root: Path, top: Path) -> dict[str, Any]:
    finding, call = group.first, group.first.call
    lines = [
        finding.message,
        f"{failure(call)} at {place(call.site, root)}." if call else "",
        finding.evidence and f"Evidence: {finding.evidence}.",
        f"It lies in the dependency {finding.owner}." if finding.is_in_dependency else "",
        f"Test: {first_and_count(group.tests)}",
        finding.replay and f"Replay: {finding.replay}",
    ]
    related = [(frame, "Called from here.") for frame in finding.cause[1:]]
    related += [(call.site, f"{failure(call)}.")] if call and call.site else []
    return {
        "ruleId": finding.kind,
        "level": finding.severity,
        "message": _message("\n".join(filter(None, lines))),
        "locations": [_location(_primary(finding, root, top), top)],
        "relatedLocations": [
            _location(frame, top) | {"id": number, "message": _message(text)}
            for number, (frame, text) in enumerate(related, 1)
            if project_path(frame, top)
        ],
        "occurrenceCount": group.count,
        "properties": {"tests": group.tests, "fault": finding.fault, "replay": finding.replay, "owner": finding.owner},
    }


def _primary(finding: Finding, root: Path, top: Path) -> Frame:
    """The line to annotate. GitHub refuses the whole file if one result has none, so the test is the last resort."""
    frames = [*finding.cause, *(finding.call.stack if finding.call else ())]
    file = finding.test.partition("::")[0] if "::" in finding.test else finding.test.partition(" ")[0]
    return next((frame for frame in frames if project_path(frame, top)), Frame(str(root / file), 0, ""))


def _location(frame: Frame, top: Path) -> dict[str, Any]:
    uri = quote(os.fsencode(project_path(frame, top) or Path(frame.path).name))
    return {
        "physicalLocation": {
            "artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"},
            "region": {"startLine": frame.line or 1},
        }
    }


def _message(text: str) -> dict[str, str]:
    """Even in SARIF's plain text, braces are placeholders and `[a](b)` is a link."""
    unlinked = re.sub(r"\[([^\[\]]*)\]\(", r"\\[\1\\](", harmless(text))
    return {"text": unlinked.replace("{", "{{").replace("}", "}}")}
