"""The results of a whole run, and the views of them that reporters share. Every view is sorted."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .calls import Call, Frame
from .results import Attempt, Finding, Result, Verdict, identity
from .signatures import Signature, project_path

_UNKNOWN = Frame("", 0, "")


@dataclass(frozen=True)
class Group:
    """The findings, of any test, that are one bug."""

    findings: list[Finding]

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def tests(self) -> list[str]:
        return sorted({finding.test for finding in self.findings})

    @property
    def count(self) -> int:
        return sum(finding.count for finding in self.findings)


@dataclass(frozen=True)
class Site:
    """One CUDA function, as called from one of the user's lines."""

    call: Call
    attempts: list[Attempt]

    @property
    def verdict(self) -> Verdict:
        """The worst of its attempts. A fault that did not fire takes nothing from one that was survived."""
        verdicts = {attempt.verdict for attempt in self.attempts}
        return next((each for each in Verdict if each in verdicts), Verdict.NOT_FIRED)

    def by_error(self) -> dict[str, "Site"]:
        errors = sorted({attempt.error for attempt in self.attempts if attempt.error})
        return {error: Site(self.call, [each for each in self.attempts if each.error == error]) for error in errors}


@dataclass
class Report:
    device: str
    """gpu or sim."""
    root: Path
    results: list[Result]
    interrupted: bool = False
    failures: list[str] = field(default_factory=list)
    """Why the gate is shut, a sentence each."""
    strict: bool = False
    stale: list[Signature] = field(default_factory=list)
    """The baseline's entries that no longer occur."""
    notes: list[str] = field(default_factory=list)
    """What was written, a sentence each."""
    narrowed_by: str = "only="
    """The options that the calls in `unswept` lie outside."""
    shard: dict[str, object] | None = None
    """With `shard=`, what `faultcuda merge` needs to find in the JSON report."""

    @cached_property
    def findings(self) -> list[Finding]:
        """Those that are not suppressed, errors first."""
        return [finding for finding in self._every_finding if not finding.suppressed]

    @cached_property
    def suppressed(self) -> list[Finding]:
        return [finding for finding in self._every_finding if finding.suppressed]

    @cached_property
    def _every_finding(self) -> list[Finding]:
        return sorted(
            (finding for result in self.results for finding in result.findings),
            key=lambda each: (not each.is_error, each.blamed, each.kind, each.test, each.fault),
        )

    @staticmethod
    def group(findings: list[Finding]) -> list[Group]:
        groups = defaultdict(list)
        for each in findings:
            trial = None if each.blamed else (each.test, each.fault)  # A message alone links no two tests.
            groups[identity(each), trial, each.severity, each.owner, each.suppressed].append(each)
        return [Group(members) for members in groups.values()]

    @cached_property
    def sites(self) -> list[Site]:
        """The call sites that count for coverage."""
        attempts = defaultdict(list)
        for result in self.results:
            for attempt in result.attempts:
                attempts[site_key(attempt.call)].append(attempt)
        return [Site(each[0].call, each) for _, each in sorted(attempts.items())]

    @property
    def covered(self) -> int:
        return sum(site.verdict == Verdict.SURVIVED for site in self.sites)

    @property
    def coverage(self) -> float | None:
        """Fault-site coverage as a percentage, or None if there is no site."""
        return 100 * self.covered / len(self.sites) if self.sites else None

    @property
    def coverage_text(self) -> str:
        """Rounded down, so that it never seems to reach a limit that it misses."""
        tenths = 1000 * self.covered // (len(self.sites) or 1)
        return f"{tenths / 10:g}% ({self.covered} of {len(self.sites)})"

    @property
    def unmodelled(self) -> list[str]:
        """The tests whose calls are unknown, since they need something that the simulator does not model."""
        return [result.id for result in self.results if result.unmodelled]

    @cached_property
    def unswept(self) -> list[Call]:
        """A call for each site that `only` or `changed` left out."""
        calls = {site_key(call): call for result in self.results for call in result.unswept}
        return [calls[key] for key in sorted(calls.keys() - {site_key(site.call) for site in self.sites})]

    @cached_property
    def handlers(self) -> list[Frame]:
        """The project's `except` blocks that ran under a fault, and in none of the sweep's runs without one."""
        ran = {handler for result in self.results for handler in result.handlers}
        frames = {each.frame for each in ran if each.faulted} - {each.frame for each in ran if not each.faulted}
        return sorted(frame for frame in frames if project_path(frame, self.root))


def site_key(call: Call) -> tuple[Frame, str]:
    site = call.site or _UNKNOWN
    # A lambda or a comprehension is on the same line as the function around it.
    return Frame(site.path, site.line, "" if site.line else site.function), call.function
