"""The calls around a fault, beside a lifeline for each resource from its acquisition to its release."""

from itertools import count
from pathlib import Path

from faultcuda.plugin import Call, Finding, format_size

from ..wording import callee, place
from .markup import Markup, tag

_MOST_LANES = 12


def timeline(finding: Finding, root: Path) -> Markup:
    calls = finding.timeline
    if not calls:
        return Markup()
    spans = _spans(calls)
    lanes = [[""] * min(_MOST_LANES, len(spans)) for _ in calls]
    for start, end in spans.items():
        lane = next((lane for lane, taken in enumerate(lanes[start]) if not taken), None)
        if lane is not None:
            for row in range(start, len(calls) if end is None else end + 1):
                part = "start" if row == start else "end" if row == end else "through"
                lanes[row][lane] = f"{part} held" if end is None else part
    width = next(lane for lane in count() if not any(any(row[lane:]) for row in lanes))
    rows = [
        tag(
            "tr",
            tag("td", *(tag("i", class_=part) for part in lanes[row][:width]), class_="lanes"),
            tag("td", callee(call)),
            tag("td", _event(call), tag("b", " not released") if spans.get(row, row) is None else ""),
            tag("td", place(call.site, root)),
            class_="fault" if call.error else "",
        )
        for row, call in enumerate(calls)
    ]
    return tag("div", tag("table", *rows, class_="timeline"), class_="scroll")


def _spans(calls: list[Call]) -> dict[int, int | None]:
    """The row of each acquisition, with that of its release if the timeline has one."""
    spans: dict[int, int | None] = {}
    live = {}
    for row, call in enumerate(calls):
        if call.error or not call.resource:
            continue
        if call.family != "destroy":
            spans[row], live[call.handle] = None, row
        elif call.handle in live:
            spans[live.pop(call.handle)] = row
    return spans


def _event(call: Call) -> str:
    if call.error:
        return f"failed with {call.error}"
    what = [call.resource, f"{call.handle:#x}" * bool(call.handle), f"({format_size(call.size)})" * bool(call.size)]
    verb = "released" if call.family == "destroy" else "acquired"
    return " ".join(filter(None, [verb, *what])) if call.resource else ""
