"""Sweeping one test or command."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from faultcuda._faults import parse_spec
from faultcuda._judging import Judge
from faultcuda._options import Options
from faultcuda._records import Attempt, Call, Outcome, Result, Run, Verdict

from .budget import LEFT, Budget
from .conditions import LATE_STREAMS, WITH_OTHER_CALLS, conditions_for
from .controls import (
    Control,
    contradicting_run,
    control_under,
    fresh_control,
    warm_and_fresh_controls,
    why_not_sweepable,
    width_for,
)
from .plan import Planned, count_untried, plan, site_name, sites_of
from .runner import Runner, Start
from .runs import Runs
from .scope import Scope
from .sharing import Sharing, digest_of
from .trials import Order, Replay, Trials


@dataclass
class Sweeper:
    judge: Judge
    runner: Runner
    options: Options
    scope: Scope
    replay: Replay
    progress: Callable[[int, int], None]
    result: Result
    """Filled as the sweep goes, so that an interrupted one keeps its findings."""
    budget: Budget
    swept_first_uses: set[object] = field(default_factory=set)
    sharing: Sharing | None = None
    """It is asked at `depth=quick`, and only for a test that can be swept."""
    contradiction: tuple[Run, Run] | None = None
    """Two runs without faults, each in a new process, of which one passed and the other failed."""

    def sweep(self) -> None:
        result, given, runs = self.result, self.options.inject, Runs(self.runner, self.judge)
        is_warm = self.runner.keeps_state and not given
        controls = warm_and_fresh_controls(runs, self.swept_first_uses) if is_warm else fresh_control(runs)
        usual = controls[0].run
        result.outcome = usual.outcome if usual.outcome in (Outcome.PASSED, Outcome.SKIPPED) else Outcome.FAILED
        result.calls = max(sum(each.count for each in control.run.reached) for control in controls)
        trials = Trials(runs, self.judge, self.replay, self.options.timeout, result)
        if self._cannot_be_swept(runs, usual):
            self._look_for_a_race(trials)
            return
        trials.judge_control(usual)
        if not given:
            entries = (each.call.static_entry for control in controls for each in control.run.reached)
            count_untried(result, filter(None, entries), self.judge, self.scope)
        for control in (each for each in controls if each.missed):
            count_untried(result, control.missed, self.judge, self.scope)
            result.add_notes([f"its first uses were not swept: {why_not_sweepable(control.run)}"])
        result.add_notes(usual.notes)
        if given:
            self._try_given(runs, trials, controls[0])
            return
        if self._shares_trials(usual):
            # What fills a worker's caches is swept for the first test that does so, whichever that is.
            if planned := self._plan(controls[1:]):
                self._try_all(trials, planned, 1)
            return
        conditions = conditions_for([each for each in usual.reached if self.scope.holds(each.call)], self.runner)
        for spec in (each for each in conditions if each in WITH_OTHER_CALLS):
            for control in (each for each in control_under(runs, (spec,), usual) if each.reached):
                trials.judge_control(control.run)
                controls.append(control)
        if planned := self._plan(controls):
            self._try_all(trials, planned, width_for(runs, usual))
        for spec in conditions:
            if not self.budget.allows(is_new=False):
                self._leave(1)
            elif result.trials < (self.options.max_trials or math.inf):
                list(trials.make([Order((spec,), spec, controls[0])]))

    def _leave(self, trials: int) -> None:
        self.result.left += trials
        self.result.add_notes([LEFT])

    def _shares_trials(self, control: Run) -> bool:
        calls = [each.call for each in control.reached]
        if not (self.sharing and self.options.depth == "quick" and sites_of(calls, self.judge, self.scope)):
            return False
        test = self.sharing(digest_of(control.reached, self.judge.subject, self.options, self.scope))
        if test != self.result.id:
            self.result.shares_with = test
            # Its sites then count even if the other test's sweep never happens.
            count_untried(self.result, calls, self.judge, self.scope)
        return test != self.result.id

    def _try_given(self, runs: Runs, trials: Trials, control: Control) -> None:
        specs = [parse_spec(spec) for spec in self.options.inject]
        parts = tuple(str(part) for spec in specs for part in spec.parts)
        conditions = tuple(str(each) for spec in specs for each in spec.conditions)
        if conditions and conditions != parts:
            control = next(iter(control_under(runs, conditions, control.run)), control)
        list(trials.make([Order(parts, " ".join(parts), control)]))

    def _cannot_be_swept(self, runs: Runs, control: Run) -> bool:
        result, reason = self.result, why_not_sweepable(control)
        if not control.unmodelled and (second := contradicting_run(runs, control)):
            self.contradiction = control, second
            reason = reason or "it passes only once, so it changes something that trials are not isolated from"
        if reason:
            result.notes.append(f"not swept: {reason}")
            result.unmodelled = bool(control.unmodelled)
            result.add_notes(control.notes if control.unmodelled else [])
            calls = [] if control.faults else [each.call for each in control.reached]
            count_untried(result, calls, self.judge, self.scope)
        return bool(reason)

    def _look_for_a_race(self, trials: Trials) -> None:
        """On a GPU a race can fail a run by itself. The test then looks like one that passes only once."""
        passed = next((each for each in self.contradiction or () if each.outcome == Outcome.PASSED), None)
        if passed and not self.options.inject and LATE_STREAMS in conditions_for(passed.reached, self.runner):
            trials.make_if_it_races(Order((LATE_STREAMS,), LATE_STREAMS, Control(passed, Start.FRESH, [])))

    def _plan(self, controls: list[Control]) -> list[tuple[Planned, Control]]:
        planned: list[tuple[Planned, Control]] = []
        for control in controls:
            trials, left_out = plan(control.reached, self.judge, self.options.depth, self.scope)
            planned += [(each, control) for each in trials]
            self.result.unswept += left_out
        return sorted(planned, key=lambda pair: pair[0].round)

    def _try_all(self, trials: Trials, planned: list[tuple[Planned, Control]], width: int) -> None:
        kept, new = self._in_order(planned[: self.options.max_trials])
        self.result.only_dependencies = not any(self.judge.is_the_projects(each.call) for each, _ in kept)
        attempts: Counter[tuple[Call, str, Verdict, tuple[str, ...]]] = Counter()
        done, rest = 0, Verdict.UNTRIED
        try:
            while (batch := kept[done : done + width]) and self.budget.allows(is_new=done < new):
                self.progress(done, len(kept))
                for each, verdict, kinds in self._try(trials, batch):
                    attempts[each.call, each.fault.error.name, verdict, kinds] += 1
                    done += 1
            if batch:
                rest = Verdict.CUT
                self._leave(len(kept) - done)
        finally:
            for untried, verdict in (kept[done:], rest), (planned[len(kept) :], Verdict.CUT):
                attempts.update((each.call, each.fault.error.name, verdict, ()) for each, _ in untried)
            self.result.attempts += [Attempt(*key, count) for key, count in attempts.items()]

    def _in_order(self, planned: list[tuple[Planned, Control]]) -> tuple[list[tuple[Planned, Control]], int]:
        """Under a budget, each new site's first trial comes first. Also return how many those are."""
        ordered = sorted(planned, key=lambda pair: pair[1].start == Start.FRESH)
        if not self.budget.is_set:
            return ordered, 0
        firsts = {site_name(pair[0].call, self.judge): id(pair) for pair in reversed(ordered)}
        new = {first for site, first in firsts.items() if self.budget.is_new(site)}
        return sorted(ordered, key=lambda pair: id(pair) not in new), len(new)

    def _try(
        self, trials: Trials, batch: list[tuple[Planned, Control]]
    ) -> Iterator[tuple[Planned, Verdict, tuple[str, ...]]]:
        """Yield each with the kinds of its findings."""
        orders = [Order((str(each.fault), *control.run.faults), self._label(each), control) for each, control in batch]
        began = time.monotonic()
        for (each, control), (verdict, findings) in zip(batch, trials.make(orders), strict=True):
            if self.budget.is_set:
                seconds = (time.monotonic() - began) / len(batch)
                self.budget.count(site_name(each.call, self.judge), seconds, control.run.seconds)
            yield each, verdict, tuple(sorted({finding.kind for finding in findings}))

    def _label(self, planned: Planned) -> str:
        return f"{planned.call.function}={planned.fault.error.name} at {self.judge.subject.where(planned.call)}"
