"""Plain text: what a test fails with, and the summary at the end of a run."""

from collections import defaultdict
from pathlib import Path

from faultcuda.plugin import Finding, Frame, Group, Report, Verdict, first_and_count, hookimpl, source_of

from .wording import VERDICTS, coverage, failure, frames, frequency, harmless, headline, notes, place

_LONGEST_LIST = 12
_LONGEST_SOURCE = 160
_INDENT = 11

Rows = tuple[tuple[str, str], ...]


@hookimpl(trylast=True)
def faultcuda_describe(findings: list[Finding], root: Path) -> str:
    return harmless("\n\n".join(_blocks(Report.group(findings), root, in_summary=False)))


@hookimpl
def faultcuda_summarize(report: Report) -> str:
    root, groups = report.root, report.group(report.findings)
    failing = [group for group in groups if group.first.fails(strict=report.strict)]
    warnings = defaultdict(list)
    for group in groups[len(failing) :]:
        title = f"Warnings in the dependency {group.first.owner}" if group.first.is_in_dependency else "Warnings"
        warnings[title].append(_warning(group, root))
    sections = [
        *_blocks(failing, root, in_summary=True),
        *(_list(title, warnings[title]) for title in sorted(warnings)),
        _list("Notes", [f"{first_and_count(tests)}: {note}" for note, tests in notes(report).items()]),
        _list("In the baseline, but no longer found (write-baseline removes them)", list(map(str, report.stale))),
        _list("Calls that were not swept", _unswept(report)),
        _list("Call sites that are not covered", _uncovered(report)),
        _list("Except blocks that ran only under faults", _lines(tuple(report.handlers), root)),
        "\n".join(_verdict(report)),
    ]
    return harmless("\n\n".join(filter(None, sections)))


def _blocks(groups: list[Group], root: Path, *, in_summary: bool) -> list[str]:
    """What one trial showed several times over, such as four leaks past one error, shares a block."""
    blocks: dict[tuple[Rows, Rows], list[Finding]] = defaultdict(list)
    for group in groups:
        finding = group.first
        call = [failure(finding.call), *_lines(frames(finding)[0], root)] if finding.call else []
        owner = finding.owner if finding.is_in_dependency else ""
        before = (("owner", owner), ("fault", finding.fault), ("call", "\n".join(call)))
        after = (
            ("details", finding.details.rstrip()),
            ("test", first_and_count(group.tests) if in_summary else ""),
            ("seen", frequency(group)),
            ("replay", finding.replay),
        )
        blocks[before, after].append(finding)
    shown = [_block(findings, *rows, root) for rows, findings in list(blocks.items())[:_LONGEST_LIST]]
    hidden = sum(map(len, list(blocks.values())[_LONGEST_LIST:]))
    return [*shown, _and_more(hidden)] if hidden else shown


def _block(findings: list[Finding], before: Rows, after: Rows, root: Path) -> str:
    causes = (("cause", "\n".join(_lines(frames(finding)[1], root))) for finding in findings)
    evidence = dict.fromkeys(("evidence", finding.evidence) for finding in findings)
    rows = (row for row in (*before, *causes, *evidence, *after) if row[1])
    lines = (f"  {label}".ljust(_INDENT) + _hang(text, _INDENT) for label, text in rows)
    return "\n".join([*(_hang(str(finding), 4) for finding in findings), *lines])


def _warning(group: Group, root: Path) -> str:
    finding = group.first
    where = finding.site.location(root) if finding.site else finding.test
    message = finding.message.partition("\n")[0]
    return f"{finding.kind} at {where}: {message}" + (f" ({frequency(group)})" if group.count > 1 else "")


def _unswept(report: Report) -> list[str]:
    places = defaultdict(list)
    for call in report.unswept:
        places[call.function].append(place(call.site, report.root))
    return [f"{function} at {first_and_count(each)}" for function, each in sorted(places.items())]


def _uncovered(report: Report) -> list[str]:
    return [
        f"{site.call.function} at {place(site.call.site, report.root)}: {VERDICTS[site.verdict]}"
        for site in report.sites
        if site.verdict != Verdict.SURVIVED
    ]


def _verdict(report: Report) -> list[str]:
    figure = [coverage(report)] if report.sites else []
    return [headline(report), *figure, *report.notes, *(f"Gate failed: {reason}" for reason in report.failures)]


def _list(title: str, items: list[str]) -> str:
    lines = [f"  {_hang(item, 4)}" for item in items[:_LONGEST_LIST]]
    if len(items) > _LONGEST_LIST:
        lines.append(f"  {_and_more(len(items) - _LONGEST_LIST)}")
    return "\n".join([f"{title}:", *lines]) if items else ""


def _and_more(count: int) -> str:
    return f"and {count:,} more, which a JSON or HTML report lists"


def _lines(stack: tuple[Frame, ...], root: Path) -> list[str]:
    return [_line(frame, root) for frame in stack]


def _line(frame: Frame, root: Path) -> str:
    source = source_of(frame)
    shown = source if len(source) <= _LONGEST_SOURCE else f"{source[:_LONGEST_SOURCE]}..."
    return f"{frame.describe(root)}: {shown}".removesuffix(": ")


def _hang(text: str, indent: int) -> str:
    return text.replace("\n", "\n" + " " * indent)
