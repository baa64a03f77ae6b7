"""Comparing two runs: the calls that they made, how they ended and what they said."""

import re

from faultcuda._catalog import Error, Library, describe
from faultcuda._records import Raised, Run

_NUMBER = re.compile(r"0x[0-9a-f]+|[-+]?(\d+\.?\d*(e[-+]?\d+)?|\bnan\b|\binf\b)", re.IGNORECASE)


def shape(line: str) -> str:
    """Return a line without its numbers, since times and addresses differ from run to run."""
    return " ".join(_NUMBER.sub("#", line).split())


def added_lines(text: str, usual: str) -> list[str]:
    """Return the lines that differ from each of the usual ones in more than their numbers."""
    known = {"", *map(shape, usual.splitlines())}
    return [line.strip() for line in text.splitlines() if shape(line) not in known]


def said_beyond(run: Run, other: Run) -> list[str]:
    """Return what the run logged, warned or printed, and the other did not."""
    return added_lines(run.messages, other.messages) + added_lines(run.stdout, other.stdout)


def go_alike(run: Run, other: Run) -> bool:
    """Return whether they make the same calls and end in the same way. A log is no part of the ending."""
    return (
        (run.outcome, run.exit_code, _origin(run.raised)) == (other.outcome, other.exit_code, _origin(other.raised))
        and _counts(run) == _counts(other)
        and not added_lines(run.stdout, other.stdout)
    )


def mentions(text: str, error: Error, library: Library | None = None) -> bool:
    """Return whether the text has the error's name, the runtime's words for it, or its number as a status."""
    if error.needs:
        return bool(re.search(r"info\b|singular|converge|positive.definite|async|remote", text, re.IGNORECASE))
    number = f"{error.status_in(library)}" if library else f"({error.runtime}|{error.driver})"
    words = error.description(library).lower()
    as_number = rf"^assert (not )?{number}( == 0)?$|\b(err|error|code|status)\W{{1,3}}{number}\b(?!\.\d)"
    # How GoogleTest, and then Catch2 and doctest, show a status that was compared with success.
    if re.search("(cuda|nccl)Success|(CUDA|STATUS|CUFFT|NVRTC)_SUCCESS", text):
        as_number += rf"|Which is: {number}$|^{number} == 0$|^0 == {number}$|actual: {number} vs"
    return (
        any(name in text for name in error.spellings(library))
        or bool(words and words in text.lower())
        or bool(re.search(as_number, text, re.MULTILINE | re.IGNORECASE))
    )


def _origin(raised: Raised | None) -> object:
    return raised and (raised.types, raised.stack)


def _counts(run: Run) -> dict[str, int]:
    polls = {each.call.stack_id for each in run.reached if describe(each.call.function).is_poll}
    return {stack: 1 if stack in polls else count for stack, count in run.calls_by_stack().items()}
