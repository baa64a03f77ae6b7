"""The workers of one test file: those at work, and spares, which have imported it and have run nothing."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import pytest

from faultcuda._isolation import FileGuard, FileLock, SetUpFiles, Workspace
from faultcuda._runners.endings import last_words

from .worker_process import FORKS, START_LIMIT, WorkerJob, WorkerProcess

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
        self._spares: list[Worker] = []
        self._ended: list[Worker] = []
        self._numbers = count(1)

    def processes(self) -> list[int]:
        return [pid for worker in (*self.workers, *self._spares) for pid in worker.keeper.processes()]

    def grow_to(self, size: int, item: pytest.Item) -> None:
        """Spares come first. One that has not started is replaced, since another test may have been in its way."""
        has_undone, self.guard.has_undone = self.guard.has_undone, False
        self._take_on(self._spares[: max(size - len(self.workers), 0)])
        self._take_on([self._new_worker(item) for _ in range(size - len(self.workers))])
        self.start_changes_files |= self.guard.has_undone
        self.guard.has_undone |= has_undone

    def keep_spares(self, number: int, item: pytest.Item) -> None:
        """A spare too many first ends its imports: one that is killed in them may leave a build's lock behind."""
        self.retire(self._take_on(self._spares[number:]))
        self._spares += [self._new_worker(item, is_spare=True) for _ in range(number - len(self._spares))]

    def retire(self, workers: list[Worker]) -> None:
        if workers:
            with self.undoing():
                self.end(workers)

    def close(self) -> None:
        try:
            self._take_on(self._spares[:])
        finally:
            self.retire(self.workers[:])
            self.start_changes_files = False

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Put it around whatever lets a worker run."""
        for worker in self.workers:
            worker.set_up_files.disown_changed()
        try:
            with self.guard.undoing(own=self.processes):
                yield
        finally:
            while self._ended:
                self._ended.pop().remove_files()
            for worker in self.workers:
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

    def _take_on(self, spares: list[Worker]) -> list[Worker]:
        """Return those that have started."""
        if not spares:
            return []
        with self.undoing():
            self._spares = [each for each in self._spares if each not in spares]
            self.workers += spares
            try:
                for worker in spares:
                    if greeting := worker.await_reply(START_LIMIT, self.guard.was_held_up):
                        self.forks = greeting == FORKS
                    else:
                        self.why_none_started = last_words(worker.workspace)
            finally:
                self.end([worker for worker in spares if worker.is_busy])
        return [worker for worker in spares if not worker.is_busy]
