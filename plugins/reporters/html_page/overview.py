"""The table that opens the page: how many findings there are of each kind, owner and file."""

from collections import defaultdict
from pathlib import Path

from faultcuda.plugin import Group

from ..wording import about
from .markup import Markup, tag

Topic = tuple[bool, str, str, str]
"""Whether they are only warnings, and their kind, owner and file."""


def by_topic(groups: dict[str, Group], root: Path) -> dict[Topic, list[str]]:
    """Return the anchors of each topic's findings, with errors first."""
    anchors = defaultdict(list)
    for anchor, group in groups.items():
        finding = group.first
        file = next((frame._replace(line=0, function="").location(root) for frame in finding.blamed), finding.test)
        anchors[not finding.is_error, finding.kind, finding.owner, file].append(anchor)
    return dict(sorted(anchors.items()))


def overview(topics: dict[Topic, list[str]], groups: dict[str, Group]) -> Markup:
    head = tag("tr", *(tag("th", name, scope="col") for name in ("Kind", "Owner", "File", "Findings", "Tests")))
    rows = [
        tag(
            "tr",
            tag(
                "td",
                badge(kind, "warning" if is_warning else "error"),
                tag("small", " (warning)") if is_warning else "",
            ),
            tag("td", owner),
            tag("td", tag("a", file, href=f"#{anchors[0]}")),
            tag("td", f"{len(anchors):,}"),
            tag("td", f"{len({test for anchor in anchors for test in groups[anchor].tests}):,}"),
        )
        for (is_warning, kind, owner, file), anchors in topics.items()
    ]
    table = tag("table", tag("thead", head), tag("tbody", *rows), id="overview")
    return tag("div", table, class_="scroll tall") if rows else Markup()


def badge(kind: str, severity: str) -> Markup:
    return tag("span", kind, class_=f"badge {severity}", title=about(kind).summary)
