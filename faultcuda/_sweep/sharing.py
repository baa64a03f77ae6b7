"""`depth=quick`: tests that make the same calls from the same project lines share their trials."""

from collections.abc import Callable
from hashlib import sha256

from faultcuda._judging import Subject
from faultcuda._options import Options
from faultcuda._records import Frame, Reached

from .plan import occurrences
from .scope import Scope

Sharing = Callable[[str], str]
"""Returns the id of the test that has the trials for a digest."""


def digest_of(reached: list[Reached], subject: Subject, options: Options, scope: Scope, marks: str = "") -> str:
    """Return what two tests have in common if their sweeps would fail the same calls and be judged by the same rules.

    The calls must have been through `Judge.mark`. `marks` is whatever else the two must agree on.
    """
    calls = [repr((*_describe(each, subject), scope.holds(each.call))) for each in reached]
    if len({each.call.thread for each in reached}) > 1:
        calls.sort()  # Their order depends on timing.
    rules = sorted(subject.raises), options.max_trials, options.timeout, marks
    return sha256(repr((calls, rules)).encode()).hexdigest()


def _describe(reached: Reached, subject: Subject) -> tuple[object, ...]:
    call, site = reached.call, reached.call.site
    # Up to the test, a wrapper or a dependency handles errors too. Beyond it lies the test framework.
    own = [index for index, frame in enumerate(call.stack) if subject.owns(frame)]
    test = max(own, default=0)
    others = [
        frame for index, frame in enumerate(call.stack) if index not in own and (index < test or not frame.vendor)
    ]
    # In a stripped binary nothing else tells one place from another.
    places = list(map(_place, [site, *others])) if site and (site.line or site.function) else call.stack_id
    return call.function, call.family, call.kernel, call.error, places, len(occurrences(call, reached.count, "quick"))


def _place(frame: Frame) -> tuple[str, int | str]:
    return frame.path, frame.line or frame.function
