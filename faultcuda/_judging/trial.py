"""What a check is shown."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from faultcuda._catalog import Error, find_error
from faultcuda._faults import EXIT, Fault, Place, parse_spec
from faultcuda._records import Call, Firing, Frame, Outcome, Run, Stack, user_frames

from .comparing import go_alike, mentions, said_beyond

_TEST_FILE = re.compile(r"(conftest|test_.*|.*_test)\.py")
_INLINE_SCOPES = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>", "<lambda>", "<locals>")


class NativeTest(NamedTuple):
    """How to read the stacks of a test in a C++ suite."""

    owns: Callable[[Frame], bool]
    """Whether a frame is in the test's body, in its fixture, or in a helper of its file that has assertions."""
    is_in_its_file: Callable[[Frame], bool]
    is_the_frameworks: Callable[[Frame], bool]


@dataclass(frozen=True)
class Subject:
    """A test or a command."""

    id: str
    root: Path
    body: tuple[Place, ...] = ()
    """The test's own code: its function and its function-scoped fixtures, or a command's `main`."""
    is_command: bool = False
    raises: tuple[str, ...] = ()
    """The exception classes that a sweep expects, each as `module.name`."""
    caches: tuple[Place, ...] = ()
    native: NativeTest | None = None
    """Only for a test of a C++ suite."""

    def owns(self, frame: Frame | None) -> bool:
        """Whether the line is in the test's own body."""
        if frame is None:
            return False
        if frame.path.startswith("<doctest ") or (self.native and self.native.owns(frame)):
            return True
        scopes = frame.function.split(".")
        while len(scopes) > 1 and scopes[-1] in _INLINE_SCOPES:
            scopes.pop()
        return any(place.holds(frame._replace(function=".".join(scopes))) for place in self.body)

    def surely_owns(self, frame: Frame | None) -> bool:
        """A native frame with no line may stand for code that was inlined there."""
        return frame is not None and self.owns(frame) and bool(frame.line or not self.native)

    def is_test_file(self, path: str) -> bool:
        return bool(_TEST_FILE.fullmatch(Path(path).name)) or any(place.file == path for place in self.body)

    def where(self, what: Call | Stack) -> str:
        """Return the user's line, as `lib.py:80`."""
        frames = user_frames(what.stack if isinstance(what, Call) else what)
        return frames[0].location(self.root) if frames else "an unknown line"

    def blame(self, stack: Stack, length: int = 2) -> Stack:
        """Return the user's innermost lines, as a finding's cause. The test's own are left out, after the first."""
        frames = user_frames(stack)
        return frames[:1] + tuple(frame for frame in frames[1:length] if not self.owns(frame))


@dataclass(frozen=True)
class Trial:
    subject: Subject
    run: Run
    control: Run | None = None
    """The run without faults. A marked test has none. A sweep also shows its control as a trial of its own."""

    @property
    def faults(self) -> list[Fault]:
        """Those that were armed."""
        return [fault for spec in dict.fromkeys(self.run.faults) for fault in parse_spec(spec).faults]

    @property
    def conditions(self) -> list[str]:
        """The specs of those that it ran under."""
        return [str(each) for spec in dict.fromkeys(self.run.faults) for each in parse_spec(spec).conditions]

    @property
    def new_errors(self) -> list[Call]:
        """The calls that failed by themselves after the fault, in order, and do not do so without faults."""
        usual = {(each.call.stack_id, each.call.error) for each in (self.control or Run()).real_errors}
        calls = (each.call for each in self.run.real_errors if each.after_fault or not self.run.fired)
        # A failure to initialize comes back from every later call.
        lasting = {each.call.error for each in self.run.fired if _failure_lasts(each.call)}
        return [call for call in calls if (call.stack_id, call.error) not in usual and call.error not in lasting]

    @property
    def has_other_output(self) -> bool:
        """Whether a command's stdout differs from what two runs without faults agree on."""
        usual = self.control or Run()
        return bool(usual.rerun and self.run.stdout_digest != usual.stdout_digest == usual.rerun.stdout_digest)

    @property
    def went_wrong(self) -> bool:
        """Whether it failed, or is a command that printed something else. Its process did not die."""
        return self.run.outcome == Outcome.FAILED or (self.run.outcome == Outcome.PASSED and self.has_other_output)

    @property
    def said(self) -> list[str]:
        """What it logged, warned or printed that its twin did not or, if it has none, the run without faults."""
        usual = self.run.twin or self.control
        return said_beyond(self.run, usual) if usual else []

    @property
    def is_like_its_twin(self) -> bool:
        """Whether it did just the same when the failed call reported success."""
        return self.run.twin is not None and go_alike(self.run, self.run.twin)

    def shows(self, call: Call) -> bool:
        """Return whether a failed call's error is in the test's exception, or in what a command printed."""
        run = self.run
        lines = said_beyond(run, self.control or Run()) if self.subject.is_command or self._fails_unheard else []
        return mentions(
            "\n".join([run.raised.message if run.raised else "", *lines]), find_error(call.error), call.library
        )

    @property
    def _fails_unheard(self) -> bool:
        """Whether a C++ test failed outside of its framework, as when `main` returns early."""
        return bool(self.subject.native) and self.run.outcome == Outcome.FAILED and not self.run.raised

    def follows_a_refused_release(self, call: Call) -> bool:
        """Return whether CUDA would not release this kind of resource, once faultcuda had refused another release."""
        refused = {each.call.resource for each in self.run.fired if each.call.is_release} - {call.resource}
        return bool(refused) and any(each.is_release and each.resource == call.resource for each in self.new_errors)

    def is_in_a_pool(self, stack: Stack) -> bool:
        """Return whether it is the stack of a tensor that outlived the run."""
        return any(call.stack == stack for call in self.run.pool_survivors)

    @property
    def exits(self) -> bool:
        """Whether the faults waited for the process to exit."""
        return any(fault.calls == EXIT for fault in self.faults)

    @property
    def failed_call(self) -> Call | None:
        return self.run.fired[0].call if self.run.fired else None

    def firing_near(self, cause: Stack) -> Firing:
        """Return the first firing that was made from the function to blame, or else the very first."""
        functions = {(frame.path, frame.function) for frame in cause[:1]}
        near = (
            each for each in self.run.fired if functions & {(frame.path, frame.function) for frame in each.call.stack}
        )
        return next(near, self.run.fired[0])

    @property
    def errors(self) -> list[Error]:
        """The errors that were injected."""
        return [find_error(firing.call.error) for firing in self.run.fired]

    @property
    def recoverable(self) -> bool:
        """Whether CUDA still worked afterwards: no error was sticky, and none was `unloading`."""
        return all(error.recoverable for error in self.errors)

    @property
    def failure_lasts(self) -> bool:
        """Whether nothing in the process can undo the failure: it is not `recoverable`, or CUDA could not start."""
        return not self.recoverable or any(_failure_lasts(each.call) for each in self.run.fired)

    @property
    def next_run(self) -> Run | None:
        """The run without faults that came after it in the same process, if that should have passed."""
        usual = self.control and self.control.rerun
        return self.run.rerun if usual and usual.outcome == Outcome.PASSED and not self.failure_lasts else None


def _failure_lasts(call: Call) -> bool:
    """A real failure to initialize lasts as long as the process. CUDA's runtime never retries a module either."""
    is_the_runtimes = any(frame.vendor and (frame.is_in_library or not frame.line) for frame in call.stack[:1])
    return call.family == "init" or (call.is_lasting and is_the_runtimes)
