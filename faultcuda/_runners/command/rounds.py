"""Reading the runs of one C++ test. Its process runs it in rounds: with the faults, with them again, and without."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any
from xml.etree import ElementTree

from faultcuda._errors import UsageError
from faultcuda._intercept import native as native_shim
from faultcuda._intercept.native.suite_programs import Boundary, read_boundaries
from faultcuda._intercept.native.traces import merge
from faultcuda._records import ChildProcess, Frame, Outcome, Raised, Run, source_of
from faultcuda._records.runs import NATIVE_ASSERTION, NATIVE_EXCEPTION
from faultcuda._runners.endings import describe_ending, last_words
from faultcuda._runners.texts import read_output
from faultcuda._sweep import Request

from .cases import CommandTest
from .execution import Execution
from .frameworks import Conclusion, Failure
from .slots import Ending, Slot, read_report

_MOST_FAILURES, _LONGEST_FAILURE = 8, 1000
_DEATH_TEST = re.compile(r"(EXPECT|ASSERT)_(DEBUG_)?(DEATH|EXIT)")
_LINES_OF_A_MACRO = range(-12, 4)
_ENDS_THE_TEST = re.compile(rb'^ {4,6}<(Exception|Failure|Expression success="false" type="REQUIRE)', re.MULTILINE)
_MOST_STARTS = 100
_START = Boundary(0, 0, 0, 0)


def parse_report(text: bytes) -> ElementTree.Element | None:
    """Return as much of it as was written."""
    parser: Any = ElementTree.XMLPullParser(["start"])
    parser.feed(text.decode(errors="replace"))
    with suppress(ElementTree.ParseError):
        return next((element for _, element in parser.read_events()), None)
    return None


def starts_over_forever(slot: Slot) -> bool:
    """Catch2 and doctest enter a test once for each section. If it now fails before the next, they never stop."""
    reports = slot.report.parent.glob(f"{slot.report.name}*")
    with suppress(FileNotFoundError):  # A round has just ended.
        return any(len(_ENDS_THE_TEST.findall(path.read_bytes())) > _MOST_STARTS for path in reports)
    return False


def read_rounds(test: CommandTest, execution: Execution, slot: Slot, ending: Ending, request: Request) -> Run:
    """Return the first round, with the others as its `repeats` and its `rerun`."""
    folder, (pid, exit_code, seconds) = slot.workspace.folder, ending
    boundaries = read_boundaries(folder)
    ends = boundaries[1:]
    *runs, rest = native_shim.read_rounds(folder, pid, [each.nanoseconds for each in ends])
    has_all_rounds = len(ends) == 1 + request.repeats + request.rerun
    if has_all_rounds:
        _add_the_exit(runs, rest)
    else:
        runs.append(rest)
    runs[0] = first = execution.read_records(runs[0], pid, exit_code)
    first.seconds, first.exit_code = seconds, ends[0].status if ends else exit_code
    first.children = [child for child in first.children if not is_death_test(child)]
    spans = pairwise([_START, *ends, None])
    for number, (run, (start, end)) in enumerate(zip(runs, spans, strict=False)):
        assert start
        assert test.framework
        stdout = read_output(slot.stdout, start.stdout_bytes, end and end.stdout_bytes)
        report, status = (
            parse_report(read_report(slot.report, number, has_ended=bool(end))),
            end.status if end else exit_code,
        )
        conclusion = test.framework.conclude(report, stdout)
        stderr = read_output(slot.workspace.output, start.stderr_bytes, end and end.stderr_bytes)
        run.messages = f"{conclusion.output}\n{stderr}"
        if len({name.casefold() for name in conclusion.outcomes}) > 1:
            raise UsageError(f"{test.id} cannot be run alone: its program ignores the filter. Give tests=none.")
        if end and report is None:  # doctest reports only on its first run, and a `main` can turn the report off.
            conclusion.outcomes[test.name] = Outcome.PASSED
        elif number and end:  # GoogleTest's status never forgets a failure outside of a test.
            status = status if conclusion.failures else 0
        _conclude(run, conclusion, status)
    if exit_code is None and request.faults and starts_over_forever(slot):
        runs[-1].outcome = Outcome.FAILED
    elif exit_code is None or exit_code < 0 or (boundaries and not has_all_rounds):
        describe_ending(first if has_all_rounds else runs[-1], slot.workspace, pid, exit_code, request.limit)
    elif exit_code and first.outcome == Outcome.PASSED:
        first.outcome, first.exit_code = Outcome.FAILED, exit_code
    if first.outcome == Outcome.SKIPPED and not (ends or slot.report.exists()):
        first.notes.append("the program ended with status 0, and had not run the test")
    if first.outcome == Outcome.FAILED and not first.raised:
        first.ending_details = last_words(slot.workspace)
    first.repeats, first.rerun = runs[1 : 1 + request.repeats], next(iter(runs[1 + request.repeats :]), None)
    return first


def _add_the_exit(rounds: list[Run], rest: Run) -> None:
    """What the static destructors do belongs to the first round, and what they release was never lost."""
    released = set(rest.retired)
    for run in rounds:
        run.survivors = [call for call in run.survivors if call.handle not in released]
    rounds[0].absorb(replace(rest, survivors=[], retired=[], open_captures=[]))
    rounds[0].reached = merge(rounds[0].reached)


def _conclude(run: Run, conclusion: Conclusion, status: int | None) -> None:
    outcomes = set(conclusion.outcomes.values())
    if (
        Outcome.FAILED in outcomes
        or (status and outcomes != {Outcome.SKIPPED})
        or (conclusion.failures and not outcomes)
    ):
        run.outcome = Outcome.FAILED
    elif outcomes == {Outcome.SKIPPED} and status and conclusion.failures:
        run.outcome = Outcome.FAILED  # GoogleTest skips the tests of a suite whose set-up has failed.
    else:
        run.outcome = Outcome.PASSED if Outcome.PASSED in outcomes else Outcome.SKIPPED
    if run.outcome == Outcome.FAILED and conclusion.failures:
        run.raised = _as_raised(conclusion.failures)


def _as_raised(failures: list[Failure]) -> Raised:
    """A test goes on after most assertions, and a later one may be the one that has the status."""
    first = failures[0]
    messages = (each.message[:_LONGEST_FAILURE] for each in failures[:_MOST_FAILURES])
    kind = NATIVE_EXCEPTION if any(each.is_exception for each in failures) else NATIVE_ASSERTION
    return Raised((kind,), "\n".join(messages), (Frame(first.path, first.line, "main"),) if first.line else ())


def is_death_test(child: ChildProcess) -> bool:
    """The framework itself judges how such a child ends."""
    frames = (*child.ending_stack, *(frame for call in child.refused_calls for frame in call.stack))
    bodies = {frame for frame in frames if "TestBody" in frame.function and frame.line}
    lines = (frame._replace(line=max(frame.line + step, 1)) for frame in bodies for step in _LINES_OF_A_MACRO)
    return any(_DEATH_TEST.search(source_of(line)) for line in lines)
