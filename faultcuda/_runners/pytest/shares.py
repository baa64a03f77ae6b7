"""`depth=quick`: what the survey has shown of each test, and so which tests have the trials."""

import fcntl
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from faultcuda._records import Call, Outcome, Run, from_json, to_json
from faultcuda._sweep import Request, Runner, digest_of, sites_of, why_not_sweepable

from .sweep_settings import SweepSettings


@dataclass
class Surveyed:
    test: str
    digest: str = ""
    """Empty if it could not be swept."""
    sites: list[str] = field(default_factory=list)
    stack_ids: list[str] = field(default_factory=list)
    calls: int = 0
    is_clean: bool = False
    """Whether its run left no check anything to say."""
    contradiction: tuple[Run, ...] = ()
    """Its two runs, if it failed and then passed."""
    seconds: float = 0
    examples: list[Call] = field(default_factory=list)
    """Under a budget, a call of each site that no earlier test has."""
    example_sites: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, run: Run, settings: SweepSettings, known: set[str] | None = None) -> "Surveyed":
        """Give `known` to get examples. It holds the sites that have one."""
        judge = settings.judge
        run, test = judge.mark(run), judge.subject.id
        if run.outcome == Outcome.FAILED and run.rerun and run.rerun.outcome == Outcome.PASSED:
            return cls(test, contradiction=(Run(run.outcome, raised=run.raised), Run(run.rerun.outcome)))
        if why_not_sweepable(run) or run.internal_errors or (run.rerun and run.rerun.outcome != Outcome.PASSED):
            return cls(test)
        sites = sites_of((each.call for each in run.reached), judge, settings.scope)
        new = [] if known is None else sorted(sites.keys() - known)
        if known is not None:
            known.update(new)
        return cls(
            test,
            digest_of(run.reached, judge.subject, settings.options, settings.scope, repr(sorted(settings.accepted))),
            sorted(sites),
            [each.call.stack_id for each in run.reached],
            sum(each.count for each in run.reached),
            is_clean=not (run.survivors or run.pool_growth or judge.findings(run, run, lambda _: "")),
            seconds=run.seconds,
            examples=[sites[each] for each in new],
            example_sites=new,
        )


class Shares:
    def __init__(self, surveyed: Iterable[Surveyed] = ()) -> None:
        """Of the tests with one digest, the first has the trials."""
        self.surveyed = {each.test: each for each in surveyed}
        self._first = {each.digest: each.test for each in reversed(self.surveyed.values()) if each.calls}
        self._sites = {site for each in self.surveyed.values() for site in each.sites}

    def test_with_the_trials(self, test: str) -> str:
        """Return the test itself if it has to be swept, and "" if it need not be and has nothing to fail."""
        seen = self.surveyed.get(test)
        if not (seen and seen.digest):
            return test
        # With nothing to fail, the first is still swept, to list the calls that `only` leaves out.
        first = self._first.get(seen.digest, "")
        return first if seen.sites or first == test else ""

    def calls_not_surveyed(self, test: str, calls: Iterable[Call]) -> list[Call]:
        known = set(self.surveyed[test].stack_ids)
        return list({call.stack_id: call for call in calls if call.stack_id not in known}.values())

    def has_new_site(self, calls: list[Call], settings: SweepSettings) -> bool:
        """Calls that do not come from the test's own code are passed over: they may be a shared fixture's teardown."""
        judge = settings.judge
        own = [call for call in calls if any(map(judge.subject.owns, call.stack))]
        return not sites_of(judge.mark(own), judge, settings.scope).keys() <= self._sites


def closest_runner(wanted: Surveyed, settings: SweepSettings, runners: Iterable[Runner]) -> Runner:
    """Return the first in which the test makes the calls that it made in the survey, or else the most of them.

    Which caches are filled depends on the tests that have run before, and other tests rely on this one's trials.
    """
    scores: dict[Runner, int] = {}
    for runner in runners:
        seen = Surveyed.of(runner.run(Request(rerun=False)), settings)
        if seen.digest == wanted.digest:
            return runner
        scores[runner] = len(set(seen.sites) & set(wanted.sites))
    return max(scores, key=scores.__getitem__)


def made_once(path: Path, survey: Callable[[], list[Surveyed]]) -> list[Surveyed]:
    """The first of xdist's workers to get here makes the survey, and the others wait to read it."""
    with open(path.with_suffix(".lock"), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            path.with_suffix(".part").write_text(to_json(survey()))
            os.replace(path.with_suffix(".part"), path)
        return from_json(list[Surveyed], path.read_bytes())
