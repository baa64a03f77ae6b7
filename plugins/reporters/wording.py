"""The phrases that several formats share."""

import re
from pathlib import Path
from typing import NamedTuple

from faultcuda.plugin import Call, Finding, Frame, Group, Report, Verdict, first_and_count, plural

# Control characters but the tab and the line feed, those that reorder text, and those that UTF-8 or XML cannot hold.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Kind(NamedTuple):
    summary: str
    usual_fix: str = ""


KINDS = {
    "crash": Kind(
        "The process dies after a CUDA call fails",
        "Raise an error that the caller can catch. In C++, do not throw from a destructor.",
    ),
    "hang": Kind(
        "The program hangs after a CUDA call fails",
        "Hand a worker's error to whoever waits for it, and release locks on the error path.",
    ),
    "destructor-raised": Kind(
        "An exception leaves a destructor or a finalizer",
        "Ignore the status there, and offer an explicit call that checks it. Allow for a half-built object.",
    ),
    "leak": Kind("A CUDA resource is never released", "Give it an owner before the next call that can fail."),
    "invalid-release": Kind(
        "A CUDA resource is released twice, or in the wrong way", "Forget the handle as you release it."
    ),
    "swallowed": Kind("A CUDA error is lost, and the result is wrong", "Check the status, after a launch too."),
    "wrong-error": Kind(
        "Another exception hides the CUDA error",
        "Check the status before using an output. Acquire before the try whose finally releases.",
    ),
    "stale-error": Kind("An old CUDA error fails later code", "Call cudaGetLastError() as you recover."),
    "unrecovered": Kind(
        "A failed CUDA call leaves broken state behind", "Undo it in a finally. Mark state as ready only once it is."
    ),
    "fragile": Kind(
        "A passing test fails under a condition that CUDA or Python allows",
        "Wait for queued work before you touch its memory. Pause the collector during a capture. "
        "Set the device before you create a stream.",
    ),
    "not-fired": Kind("A fault matched no call", "Mend the selector."),
    "unnoticed": Kind("A failed CUDA call changes nothing", "Check its status."),
    "late-release": Kind("Only the cycle collector releases a CUDA resource", "Break the cycle, or use with."),
}
VERDICTS = {
    Verdict.SURVIVED: "survived",
    Verdict.FAILED: "gave an error finding",
    Verdict.UNMODELLED: "not modelled by the simulator",
    Verdict.CUT: "cut by max-trials or budget",
    Verdict.NOT_FIRED: "not reached again",
    Verdict.UNTRIED: "reached, but not tried",
}


def harmless(text: str) -> str:
    """Spell out the characters that a terminal would obey or a parser refuse."""
    return _HARMFUL.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def about(kind: str) -> Kind:
    """A plugin's kind has only its name."""
    return KINDS.get(kind, Kind(kind))


def place(frame: Frame | None, root: Path) -> str:
    return frame.location(root) if frame else "an unknown line"


def callee(call: Call) -> str:
    return f"{call.function} of {call.short_kernel}" if call.kernel else call.function


def failure(call: Call) -> str:
    return f"{callee(call)} failed" + (f" with {call.error}" if call.error else "")


def frames(finding: Finding) -> tuple[tuple[Frame, ...], tuple[Frame, ...]]:
    """Return the lines to show for the failed call and for the cause. If they are the same, they are shown once."""
    site = finding.call.site if finding.call else None
    if not site:
        return (), finding.cause
    return (finding.cause, ()) if finding.cause[:1] == (site,) else ((site,), finding.cause)


def frequency(group: Group) -> str:
    """Return `5 times in 2 tests` or the like, or "" for a finding that occurred once."""
    tests = f" in {len(group.tests):,} tests" if len(group.tests) > 1 else ""
    return f"{group.count:,} times{tests}" if group.count > 1 else ""


def headline(report: Report) -> str:
    """Return what ran where, and what came of it."""
    trials = sum(result.trials for result in report.results)
    device = "the simulator (sim)" if report.device == "sim" else "a GPU (gpu)"
    groups = report.group(report.findings)
    errors = sum(group.first.is_error for group in groups)
    suppressed = [group.first.suppressed == "baseline" for group in report.group(report.suppressed)]
    counts = [
        plural(errors, "error"),
        plural(len(groups) - errors, "warning"),
        *[f"{suppressed.count(True):,} in the baseline"] * (True in suppressed),
        *[f"{suppressed.count(False):,} accepted"] * (False in suppressed),
    ]
    ran = plural(len(report.results), "test") + (f", {plural(trials, 'trial')}" if trials else "")
    sharing = sum(bool(result.shares_with) for result in report.results)
    shared = f" ({plural(sharing, 'test')} shared another's trials)" if sharing else ""
    return f"{ran} on {device}: {', '.join(counts)}{shared}"


def coverage(report: Report) -> str:
    """Return the fault-site coverage, with what it leaves out."""
    text = f"Fault-site coverage: {report.coverage_text}"
    if report.unswept:
        text += f", without {plural(len(report.unswept), 'site')} outside {report.narrowed_by}"
    if report.unmodelled:
        text += f", without {first_and_count(report.unmodelled)}, which the simulator cannot run"
    return text


def notes(report: Report) -> dict[str, list[str]]:
    """Return each note once, with the tests that it is about."""
    tests: dict[str, list[str]] = {}
    for result in report.results:
        for note in dict.fromkeys(result.notes):
            tests.setdefault(note, []).append(result.id)
    return tests
