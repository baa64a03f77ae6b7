"""One self-contained HTML page. It needs no script, so it works where a CI service forbids them."""

from importlib.resources import files
from pathlib import Path

from faultcuda.plugin import Frame, Group, Report, first_and_count, hookimpl, source_of

from ..wording import about, coverage, failure, frames, frequency, headline, notes, place
from .excerpt import excerpt
from .grid import grid
from .markup import Markup, tag
from .overview import badge, by_topic, overview
from .timeline import timeline

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


@hookimpl
def faultcuda_render(report: Report, path: Path) -> str | None:
    if path.suffix.lower() not in (".html", ".htm"):
        return None
    root = report.root
    new, suppressed = report.group(report.findings), report.group(report.suppressed)
    groups = {f"finding-{number}": group for number, group in enumerate(new + suppressed, 1)}
    cards = {anchor: _card(anchor, group, root) for anchor, group in groups.items()}
    topics = by_topic({anchor: group for anchor, group in groups.items() if not group.first.suppressed}, root)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"faultcuda: {headline(report)}"),
        tag("style", Markup(files(__name__).joinpath("page.css").read_text(encoding="utf-8"))),
    )
    body = tag(
        "body",
        _header(report),
        _section(
            "Findings", overview(topics, groups), *(cards[each] for anchors in topics.values() for each in anchors)
        ),
        _section("Call sites and faults", grid(report, groups)),
        _section("In the baseline, or accepted", *list(cards.values())[len(new) :]),
        _list("In the baseline, but no longer found", list(map(str, report.stale))),
        _list("Except blocks that ran only under faults", [_line(frame, root) for frame in report.handlers]),
        _list("Calls that were not swept", [f"{call.function} at {place(call.site, root)}" for call in report.unswept]),
        _list("Notes", [f"{first_and_count(tests)}: {note}" for note, tests in notes(report).items()]),
        _section("Tests", _tests(report)),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _header(report: Report) -> Markup:
    state = "failed" if report.failures else "passed"
    meter = tag("meter", value=f"{report.covered}", max=f"{len(report.sites)}")
    return tag(
        "header",
        tag("h1", "faultcuda ", tag("span", f"gate {state}", class_=f"badge {state}")),
        tag("p", headline(report)),
        tag("p", meter, " ", coverage(report)) if report.sites else "",
        *(tag("p", reason, class_="reason") for reason in report.failures),
    )


def _card(anchor: str, group: Group, root: Path) -> Markup:
    finding = group.first
    call, cause = ([_line(frame, root) for frame in each] for each in frames(finding))
    rows: dict[str, list[str]] = {
        "Suppressed": [finding.suppressed],
        "Dependency": [finding.owner] if finding.is_in_dependency else [],
        "Fault": [finding.fault and tag("code", finding.fault)],
        "Call": [failure(finding.call), *call] if finding.call else [],
        "Cause": [*cause],
        "Source": [*map(excerpt, finding.blamed[:1])],
        "Usual fix": [about(finding.kind).usual_fix],
        "Details": [finding.details and tag("pre", finding.details)],
        "Seen": [frequency(group)],
        "Evidence": [finding.evidence],
        "Tests": [tag("details", tag("summary", first_and_count(group.tests)), _items(group.tests))]
        if group.tests[1:]
        else group.tests,
        "Replay": [finding.replay and tag("pre", finding.replay, class_="replay")],
        "Timeline": [timeline(finding, root)],
    }
    shown = [Markup(tag("dt", label) + tag("dd", *parts)) for label, parts in rows.items() if any(parts)]
    kind = badge(finding.kind, finding.severity)
    severity = tag("small", " (warning)") if not finding.is_error else ""
    return tag("article", tag("h3", kind, " ", finding.message, severity), tag("dl", *shown), id=anchor)


def _tests(report: Report) -> Markup:
    rows = [(each.id, each.outcome, each.calls, each.trials, len(each.findings)) for each in report.results]
    head = tag("tr", *(tag("th", name) for name in ("Test", "Outcome", "Calls", "Trials", "Findings")))
    table = tag("table", head, *(tag("tr", *(tag("td", str(cell)) for cell in row)) for row in rows))
    return tag("details", tag("summary", f"Show all {len(rows):,}"), table) if rows else Markup()


def _line(frame: Frame, root: Path) -> Markup:
    return tag("div", f"{frame.describe(root)} ", source_of(frame) and tag("code", source_of(frame)))


def _section(title: str, *content: str) -> Markup:
    return tag("section", tag("h2", title), *content) if any(content) else Markup()


def _list(title: str, items: list[str]) -> Markup:
    return _section(title, _items(items)) if items else Markup()


def _items(items: list[str]) -> Markup:
    return tag("ul", *(tag("li", item) for item in items))
