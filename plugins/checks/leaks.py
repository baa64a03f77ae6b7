"""`leak`: a resource that survives the run, and is no part of a pool or a cache."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from faultcuda.plugin import (
    Call,
    Finding,
    Frame,
    Outcome,
    Run,
    Severity,
    Trial,
    format_size,
    hookimpl,
    source_of,
    syntax_tree,
)

from .wording import resource

_LINES_OF_A_LOOP = 12
_LINES_OF_A_POOL = 6
_LOOP = re.compile(r"\b(for|while) ?\(")
_WORKSPACE = re.compile(r"at::cuda::\w*(Workspace|BlasHandle)")
_CONSTRUCTOR = re.compile(r"\b(\w+)(<.*>)?::\1[(<]|std::make_(unique|shared)")


@hookimpl
def faultcuda_check(trial: Trial) -> Iterator[Finding]:
    run, control = trial.run, trial.control
    if not trial.recoverable or trial.exits or run.has_died:
        return
    if control is run:
        yield from _left_by_every_run(trial)
        return
    by_stack = defaultdict(list)
    for call in run.survivors:
        by_stack[call.stack_id].append(call)
    for call, *more in by_stack.values():
        if severity := _severity(trial, call, len(more) + 1):
            times = f", {len(more) + 1} times over" if more else ""
            message = f"{_describe(trial, call)}, was never released{times}"
            yield Finding("leak", message, (), severity, stack=call.stack, evidence=_evidence(run, call.stack_id))
    usual = dict(control.pool_growth) if control else {}
    for pool, size in run.pool_growth:
        if pool in run.growing or not (usual.get(pool) or pool in run.bounded):
            yield from _left_in_pool(trial, pool, size)


def _left_in_pool(trial: Trial, pool: str, size: int) -> Iterator[Finding]:
    """One lost exception can hold a whole model, so a pool has one finding. It blames the line that holds most."""
    held = [call for call in trial.run.pool_survivors if call.resource == pool]
    suspects = [call for call in held if not (_is_named_cache(trial, call) or _is_a_workspace(call))]
    if held and not suspects:
        return
    cached = {call.stack_id for call in trial.control.pool_survivors} if trial.control else ()
    sizes, stacks = Counter[str](), dict[str, tuple[Frame, ...]]()
    for call in sorted([each for each in suspects if each.stack_id not in cached] or suspects, key=lambda c: c.stack):
        sizes[trial.subject.where(call)] += call.size
        stacks.setdefault(trial.subject.where(call), call.stack)
    message = f"{format_size(size)} of {pool}'s pool was still in use when the test had ended"
    finding = Finding("leak", message, evidence=_evidence(trial.run, pool))
    if lines := [f"{format_size(part)} from {line}" for line, part in sizes.most_common(_LINES_OF_A_POOL)]:
        finding.message += f": {lines[0]}"
        finding.stack = stacks[sizes.most_common(1)[0][0]]
        finding.details = f"Also {', '.join(lines[1:])}" if lines[1:] else ""
    yield finding


def _is_a_workspace(call: Call) -> bool:
    """While a graph exists, PyTorch cannot be made to give up those of cuBLAS."""
    return any(frame.vendor and _WORKSPACE.match(frame.function) for frame in call.stack)


def _evidence(run: Run, holder: str) -> str:
    if holder in run.growing:
        return "it kept growing when the fault was repeated in one process"
    return "it was still held when the run had ended"


def _describe(trial: Trial, call: Call) -> str:
    return f"{resource(call)}, acquired by {call.function} at {trial.subject.where(call)}"


def _left_by_every_run(trial: Trial) -> Iterator[Finding]:
    """Without any fault, a cache stops growing. This does not."""
    run, rerun = trial.run, trial.run.rerun
    if rerun is None or trial.subject.is_command:
        return
    retired = set(rerun.retired)
    kept = {call.stack_id for call in run.survivors if call.handle not in retired}
    for call in rerun.survivors:
        if call.stack_id in kept and not _is_named_cache(trial, call):
            message = f"{_describe(trial, call)}, is left by every run"
            evidence = "a second run in the same process left another"
            yield Finding("leak", message, severity=Severity.WARNING, stack=call.stack, evidence=evidence)


def _severity(trial: Trial, call: Call, count: int) -> Severity | None:
    """Return how sure it is that the `count` survivors of this call's stack are a leak, or None if they are not."""
    run, control, is_command = trial.run, trial.control, trial.subject.is_command
    if _is_named_cache(trial, call) or call.stack_id in run.bounded or trial.follows_a_refused_release(call):
        return None
    if call.stack_id not in run.growing and _looks_cached(trial, call):
        # A command cannot be repeated in one process, so nothing shows whether the excess would grow.
        usual = sum(each.stack_id == call.stack_id for each in control.survivors) if control else 0
        return Severity.WARNING if is_command and 0 < usual < count else None
    is_doubtful = (is_command and not run.fired) or bool(
        (is_command or trial.subject.native) and _may_race_with_exit(trial, call)
    )
    # It holds nothing of the device's, and code that compiles once often keeps it.
    is_doubtful |= call.resource == "NVRTC_program"
    return Severity.WARNING if is_doubtful or _belongs_to_the_test(trial, call) else Severity.ERROR


def _is_named_cache(trial: Trial, call: Call) -> bool:
    return any(place.matches(call.stack) for place in trial.subject.caches)


def _looks_cached(trial: Trial, call: Call) -> bool:
    """Guess, where repeating the fault has not settled it."""
    control = trial.control
    if control is None:
        return call.is_lasting
    cached = {each.stack_id for each in control.survivors}
    if call.stack_id in cached:
        return True
    if _reached(control, call):
        return False
    # Only the error path came this way. It may stand in for a call that fills a cache, or fill one of its own.
    is_substitute = trial.failed_call is not None and trial.failed_call.stack_id in cached
    is_same_line = any(each.stack[:2] == call.stack[:2] for each in control.survivors)
    return call.is_lasting or is_substitute or is_same_line


def _reached(run: Run, call: Call) -> bool:
    return any(each.call.stack_id == call.stack_id for each in run.reached)


def _belongs_to_the_test(trial: Trial, call: Call) -> bool:
    """Return whether the test acquired it, or would have released it in a later statement that the error skipped."""
    subject, failed = trial.subject, trial.failed_call
    if subject.owns(call.site) or _is_skipped_in(trial, call, subject.owns):
        return True
    if not (subject.native and failed and call.site):
        return False
    # If the library lies in another file than a C++ test, all that is in the test's file is the test.
    is_beside = subject.native.is_in_its_file
    helpers = [each for each in failed.stack if subject.owns(each) or (is_beside(each) and not is_beside(call.site))]
    return any(_is_skipped_in(trial, call, partial(_is_in_function_of, each)) for each in helpers)


def _is_in_function_of(helper: Frame, frame: Frame) -> bool:
    return frame.function == helper.function


def _is_skipped_in(trial: Trial, call: Call, is_own: Callable[[Frame], bool]) -> bool:
    control, failed, is_native = trial.control, trial.failed_call, bool(trial.subject.native)

    def own_line(stack: tuple[Frame, ...]) -> Frame | None:
        return next(filter(is_own, reversed(stack)), None)

    def statement(stack: tuple[Frame, ...]) -> object:
        """A C++ line may hold a whole test, so there the function that it called counts too."""
        line = own_line(stack)
        return line, is_native and line and [frame.function for frame in stack[: stack.index(line)][-1:]]

    fault_line = own_line(failed.stack) if failed else None
    if is_native and control and trial.run.raised and (fault_line is None or fault_line.function == "main"):
        fault_line = own_line(call.stack)  # A fault from before the test can make any later statement fail.
    if failed is None or fault_line is None:
        return False
    if control is None:
        line = own_line(call.stack)
        is_earlier = statement(call.stack) != statement(failed.stack) or _is_a_later_turn(trial, failed, fault_line)
        return bool(
            is_native and trial.run.outcome != Outcome.PASSED and line and is_earlier and _was_handed_over(call, line)
        )
    releases = {each.call.stack_id: each.released_from for each in control.reached}
    release = own_line(released_from := releases.get(call.stack_id, ()))
    if (
        release is None
        or release.function != fault_line.function
        or release.line < fault_line.line
        or statement(released_from) == statement(failed.stack)
        or _always_runs(release)
        or (is_native and _is_left_to_a_destructor(control, call, release))
    ):
        return False
    # What the failing statement acquired is half built, and not yet the test's, unless its owner came before.
    owned = (
        each for each in trial.run.survivors if statement(releases.get(each.stack_id, ())) == statement(released_from)
    )
    has_an_earlier_owner = any(statement(each.stack) != statement(failed.stack) for each in owned)
    return has_an_earlier_owner or (is_native and _is_a_later_turn(trial, failed, fault_line))


def _is_a_later_turn(trial: Trial, failed: Call, line: Frame) -> bool:
    """Return whether the test's loop had been through the failed call before. The first turn has a trial of its own."""
    calls_before = sum(
        each.count - each.after_fault for each in trial.run.reached if each.call.stack_id == failed.stack_id
    )
    return calls_before > 1 and (not line.line or any(_LOOP.search(source_of(each)) for each in _lines_up_to(line)))


def _lines_up_to(line: Frame) -> list[Frame]:
    return [line._replace(line=number) for number in range(max(1, line.line - _LINES_OF_A_LOOP), line.line + 1)]


def _may_race_with_exit(trial: Trial, call: Call) -> bool:
    """Return whether another std::thread than the fault's usually releases it. The exit does not wait for one."""
    if trial.control is None or trial.failed_call is None:
        return False
    release = next((each.released_from for each in trial.control.reached if each.call.stack_id == call.stack_id), ())
    is_on_a_thread = any("_M_run" in frame.function or "__thread_proxy" in frame.function for frame in release)
    return is_on_a_thread and _thread_of(release) != _thread_of(trial.failed_call.stack)


def _thread_of(stack: tuple[Frame, ...]) -> str:
    """Return the outermost of the user's functions."""
    return next((frame.function for frame in reversed(stack) if not frame.vendor), "")


def _was_handed_over(call: Call, line: Frame) -> bool:
    """Return whether a C++ test's line got it, and not by constructing a variable that owns it."""
    called = call.stack[: call.stack.index(line)][-1:]
    is_constructed = any(_CONSTRUCTOR.search(frame.function) for frame in called)
    return not is_constructed or bool(re.search(r"\bnew\b", source_of(line)))


def _is_left_to_a_destructor(control: Run, call: Call, release: Frame) -> bool:
    """Return whether a C++ test's line releases it only by ending a variable's life, as an early return does too."""
    stack = next(each.released_from for each in control.reached if each.call.stack_id == call.stack_id)
    called = stack[: stack.index(release)][-1:]
    return any(frame.is_destructor for frame in called) and not re.search(r"\bdelete\b", source_of(release))


def _always_runs(frame: Frame) -> bool:
    """Return whether the line is in a `finally` block."""
    nodes = ast.walk(syntax_tree(frame.path)) if frame.path.endswith(".py") else ()
    blocks = (node.finalbody for node in nodes if isinstance(node, ast.Try) and node.finalbody)
    return any(block[0].lineno <= frame.line <= (block[-1].end_lineno or 0) for block in blocks)
