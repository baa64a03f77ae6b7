"""Trials where a fork will not do, as on a GPU: which worker runs each, and when one is replaced."""

import time
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import pytest

from faultcuda._isolation import FileLock, Workspace
from faultcuda._records import Outcome, Run
from faultcuda._runners.endings import read_trial
from faultcuda._sweep import Request, Runner, Start

from . import line_coverage
from .worker_pool import Worker, WorkerPool
from .worker_process import START_LIMIT


class WorkerRunner(Runner):
    """Keeps its workers from test to test, and replaces one after a trial that it has not recovered from."""

    def __init__(self, device: str, home: Workspace, lock: FileLock | None) -> None:
        self.device, self.pool = device, WorkerPool(device, home, lock)
        self._path: Path | None = None

    def turn_to(self, item: pytest.Item, jobs: int) -> "WorkerRunner":
        if self._path != item.path:
            self.pool.close()
        self._item, self._path, self._jobs, self._may_retry = item, item.path, jobs, True
        self._seconds_lost = self._seconds_to_warm = 0.0
        self.pool.guard.has_undone = False
        self.pool.grow_to(1, item)
        self.keeps_state = not self.pool.forks
        return self

    @property
    def is_fresh(self) -> bool:  # type: ignore[override]
        return not any(worker.has_run for worker in self.pool.workers[:1])

    @property
    def most_at_once(self) -> int:  # type: ignore[override]
        """One, if the trials or the imports may change the same files."""
        pool = self.pool
        return 1 if pool.guard.has_undone or pool.start_changes_files else min(self._jobs, pool.room or self._jobs)

    def run_together(self, requests: list[Request]) -> list[Run]:
        runs: list[Run] = []
        for start, alike in groupby(requests, attrgetter("start")):
            runs += self._run_alike(list(alike), start)
        return list(map(self._retry_if_not_fired, requests, runs))

    def close(self) -> None:
        self.pool.close()

    def _retry_if_not_fired(self, request: Request, run: Run) -> Run:
        """An earlier fault may have changed the worker, though its rerun passed."""
        if request.fails_calls and request.start == Start.WARM and self._may_retry and not run.fired:
            self.pool.retire(self.pool.workers[:])
            [run] = self._run_alike([request], request.start)
            self._may_retry = bool(run.fired)
        return run

    def _run_alike(self, requests: list[Request], start: Start) -> list[Run]:
        runs: list[Run] = []
        while rest := requests[len(runs) :]:
            wanted = min(len(rest), self.most_at_once)
            workers, began = self._workers_for(start, wanted), time.monotonic()
            not_started = Run(Outcome.NOT_STARTED, notes=[self.pool.why_none_started])
            runs += self._ask(workers, rest) if workers else [not_started]
            if len(workers) < wanted:
                self._seconds_lost += time.monotonic() - began
        return runs

    def _workers_for(self, start: Start, wanted: int) -> list[Worker]:
        """Return at most that many, and none only if none starts."""
        pool = self.pool
        if start == Start.FRESH:
            used = [worker for worker in pool.workers if worker.has_run]
            fresh = len(pool.workers) - len(used)
            pool.retire(used[::-1][: max(wanted - fresh, 0)])
            pool.grow_to(len(pool.workers) + wanted - fresh, self._item)
            return [worker for worker in pool.workers if not worker.has_run][:wanted]
        if start == Start.WARM:
            # The warm ones share the work, until that has cost as much as warming others up would.
            if not self._warm_workers() or self._seconds_lost >= self._seconds_to_warm:
                self._warm_up(wanted)
            if warm := self._warm_workers():
                return warm[:wanted]
        pool.grow_to(wanted, self._item)
        return pool.workers[:wanted]

    def _warm_workers(self) -> list[Worker]:
        return [worker for worker in self.pool.workers if self._item in worker.has_run]

    def _warm_up(self, wanted: int) -> None:
        if (missing := wanted - len(self._warm_workers())) > 0:
            self.pool.grow_to(wanted, self._item)
            cold = [worker for worker in self.pool.workers if self._item not in worker.has_run][:missing]
            self._ask(cold, [Request()] * len(cold))
            self._seconds_lost = 0

    def _ask(self, workers: list[Worker], requests: list[Request]) -> list[Run]:
        self._keep_spares()
        jobs, unfit, began = list(zip(workers, requests, strict=False)), list(workers), time.monotonic()
        is_warming = any(self._item not in worker.has_run for worker in workers)
        runs = []
        with self.pool.undoing():
            try:
                for worker, request in jobs:
                    # Even after an error that nothing recovers from, a rerun shows whether it can be used again.
                    worker.send(self._item, replace(request, rerun=request.rerun or self.keeps_state))
                for worker, request in jobs:
                    runs.append(run := self._finish(worker, request))
                    if not worker.is_busy and (not self.keeps_state or _has_recovered(run)):
                        unfit.remove(worker)
            finally:
                self.pool.end(unfit)
        if is_warming:
            self._seconds_to_warm = time.monotonic() - began
        self._keep_spares()  # If a trial has changed a file, a spare may have imported it that way.
        return runs

    def _keep_spares(self) -> None:
        self.pool.keep_spares(self._jobs if self.most_at_once > 1 else 0, self._item)

    def _finish(self, worker: Worker, request: Request) -> Run:
        # A worker that forks keeps the time itself.
        limit = request.limit + (0 if self.keeps_state else START_LIMIT)
        replied = bool(worker.await_reply(limit, self.pool.guard.was_held_up))
        run = read_trial(worker.workspace, worker.child, replied, request.limit)
        line_coverage.collect(worker.workspace.folder, bool(request.faults))
        if self.keeps_state:
            worker.has_run.add(self._item)
        return run


def _has_recovered(run: Run) -> bool:
    """Return whether the next trial would start as this one did. A context left current would hide that bug there."""
    if run.rerun is None or run.rerun.outcome != Outcome.PASSED:
        return False
    return not run.fired or run.context_before in ("", run.rerun.context_after)
