"""The workers of one test file: those at work, and spares, which have imported it and have run nothing."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import pytest

from faultcuda._isolation import FileGuard, FileLock, SetUpFiles, Workspace
from faultcuda._runners.endings import last_words

from .worker_process import DONE, FORKS, START_LIMIT, WorkerJob, WorkerProcess

_GOODBYE_LIMIT = 5


class Worker(WorkerProcess):
    def __init__(self, config: pytest.Config, job: WorkerJob, guard: FileGuard) -> None:
        self.set_up_files, self._guard = SetUpFiles(Path(job.folder)), guard
        self.has_run: set[pytest.Item] = set()
        """The tests that have left their state in it."""
        super().__init__(config, job, self._after_parent)

    def remove_files(self) -> None:
        self._guard.notes += self.set_up_files.remove()
        self.workspace.close()

    def _after_parent(self) -> None:
        self._guard.undo()
        self.remove_files()
        if not any((home := self.workspace.folder.parent).glob("worker-*")):
            Workspace(home).close()


class WorkerPool:
    def __init__(self, device: str, home: Workspace, lock: FileLock | None) -> None:
        self._device, self._home, self._lock = device, home.folder, lock
        self.guard = FileGuard(home.folder, lock)
        """All workers share it, so that only the first change to a file counts as its original."""
        self.workers: list[Worker] = []
        self.forks = False
        """Whether they fork for each trial."""
        self.start_changes_files = False
        self.why_none_started = ""
        self.room: int | None = None
        """How many workers there were when one more failed to start."""
        self._spares: list[Worker] = []
        self._can_have_spares = lock is None  # Or xdist's other workers have the cores.
        self._ended: list[Worker] = []
        self._numbers = count(1)

    def processes(self) -> list[int]:
        return [pid for worker in (*self.workers, *self._spares) for pid in worker.keeper.processes()]

    def grow_to(self, size: int, item: pytest.Item) -> None:
        """All spares come first, since one of them may hold the room that a new worker would need."""
        has_undone, self.guard.has_undone = self.guard.has_undone, False
        while self._spares and len(self.workers) < size:
            self._take_on(self._spares[: size - len(self.workers)])
        self._take_on([self._new_worker(item) for _ in range(size - len(self.workers))])
        if 0 < len(self.workers) < size:
            self.room = len(self.workers)
        self.start_changes_files |= self.guard.has_undone
        self.guard.has_undone |= has_undone

    def keep_spares(self, number: int, item: pytest.Item) -> None:
        """They are made up to that number once fewer than half are left."""
        number *= self._can_have_spares
        # One that is killed in its imports may leave a build's lock behind.
        self.retire(self._take_on(self._spares[number:]))
        if 2 * len(self._spares) < number:
            self._spares += [self._new_worker(item, is_spare=True) for _ in range(number - len(self._spares))]

    def await_spares(self) -> None:
        """Call it before any test runs for real, which their imports must not disturb."""
        ready = self._take_on([each for each in self._spares if each.is_busy])
        self.workers = [each for each in self.workers if each not in ready]
        self._spares += ready

    def retire(self, workers: list[Worker]) -> None:
        if workers:
            with self.undoing():
                self.end(workers)

    def close(self) -> None:
        for spare in self._spares:
            spare.child.restart_clock()
        try:
            self._take_on(self._spares[:], _GOODBYE_LIMIT)
        finally:
            self.retire(self.workers[:])
            self.start_changes_files, self.room, self._can_have_spares = False, None, self._lock is None

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Put it around whatever lets a worker run."""
        for worker in self._started():
            worker.set_up_files.disown_changed()
        try:
            with self.guard.undoing(own=self.processes):
                yield
        finally:
            while self._ended:
                self._ended.pop().remove_files()
            for worker in self._started():
                worker.set_up_files.note_as_left()

    def end(self, workers: list[Worker]) -> None:
        """Call it while `undoing`. They end side by side, since the driver takes long to clear each away."""
        self.workers = [each for each in self.workers if each not in workers]
        self._ended += workers
        with ExitStack() as stack:
            for worker in workers:
                stack.callback(worker.close)
            for worker in workers:
                stack.callback(worker.child.end)
            idle = [worker for worker in workers if not worker.is_busy]
            for worker in idle:
                worker.say_goodbye()
            for worker in idle:
                worker.await_reply(_GOODBYE_LIMIT, self.guard.was_held_up)

    def _new_worker(self, item: pytest.Item, is_spare: bool = False) -> Worker:
        folder = self._home / f"worker-{next(self._numbers)}"
        job = WorkerJob(str(item.path), self._device, str(folder), str(self._home), self._lock, is_spare)
        return Worker(item.config, job, self.guard)

    def _started(self) -> list[Worker]:
        return [*self.workers, *(each for each in self._spares if not each.is_busy)]

    def _take_on(self, spares: list[Worker], limit: float = START_LIMIT) -> list[Worker]:
        """Return those that have started."""
        if not spares:
            return []
        with self.undoing():
            self._spares = [each for each in self._spares if each not in spares]
            self.workers += spares
            try:
                for worker in (each for each in spares if each.is_busy):
                    self._await_start(worker, limit)
            finally:
                self.end([worker for worker in spares if worker.is_busy])
        return [worker for worker in spares if not worker.is_busy]

    def _await_start(self, worker: Worker, limit: float) -> None:
        if greeting := worker.await_reply(limit, self.guard.was_held_up):
            self.forks = greeting == FORKS
        else:
            self.why_none_started = last_words(worker.workspace)
        if greeting != DONE or worker.set_up_files.has_shared_path:
            self._can_have_spares = False
