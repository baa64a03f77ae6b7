"""Marking the frames of a run as the project's own lines, or as lines to pass over.

A shim knows only CUDA and the well-known frameworks. What the project is, its parent decides here.
"""

from functools import cache
from typing import TypeVar

from faultcuda._intercept.native import is_vendor_path
from faultcuda._records import PROJECT, Frame, Stack, with_stacks

from .project import Project
from .trial import Subject
from .wrappers import is_generic_wrapper

T = TypeVar("T")


class Attribution:
    def __init__(self, project: Project, subject: Subject) -> None:
        self._project, self._subject = project, subject
        self._recorded: dict[Frame, Frame] = {}
        self._mark_frame = cache(self._new_frame)
        self._mark_stack = cache(lambda stack: tuple(map(self._mark_frame, self._without_the_framework(stack))))

    def mark(self, record: T) -> T:
        """Return the record with `vendor` set rightly on each frame in it."""
        return with_stacks(record, self._mark_stack)

    def as_recorded(self, stack: Stack) -> Stack:
        """Return a marked stack as the shim gave it."""
        return tuple(self._recorded.get(frame, frame) for frame in stack)

    def _without_the_framework(self, stack: Stack) -> Stack:
        """Leave out a C++ framework's frames, and the `main` that called it."""
        if not (native := self._subject.native):
            return stack
        ends = [
            i + native.owns(each) for i, each in enumerate(stack) if native.owns(each) or native.is_the_frameworks(each)
        ]
        kept = tuple(frame for frame in stack[: max(ends, default=None)] if not native.is_the_frameworks(frame))
        # If a test's last act is a call of CUDA's, an optimizing compiler leaves no frame of the test.
        is_tail_call = ends and all(frame.vendor for frame in kept)
        return (*kept, Frame(stack[-1].module, 0, "main", stack[-1].module)) if is_tail_call else kept

    def _new_frame(self, frame: Frame) -> Frame:
        if self._subject.owns(frame):
            return frame
        is_own = self._project.owner_of(frame) == PROJECT
        # A kernel's host function and a static runtime lie in the project's files, and are still not its lines.
        is_generated = frame.vendor and not is_vendor_path(frame.path)
        marked = frame._replace(vendor=not is_own or is_generated or is_generic_wrapper(frame))
        self._recorded[marked] = frame
        return marked
