"""Asking binutils' addr2line, which reads a large binary's debug information anew each time that it starts."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

_NO_ADDRESS = b"0x0000000000000000\n"
_BYTES_AT_ONCE = 4096
"""It fits in a pipe, so a question is never held up by its answer."""
_MOST_KEPT = 8
_kept: dict[str, subprocess.Popen[bytes]] | None = None


def ask(path: str, addresses: bytes) -> bytes:
    """Return its answer to these lines."""
    if _kept is None or len(addresses) > _BYTES_AT_ONCE:
        return _start(path).communicate(addresses)[0]
    process = _kept.pop(path, None)
    if process is None or process.poll() is not None:
        process = _start(path)
    _kept[path] = process
    if len(_kept) > _MOST_KEPT:
        _end(_kept.pop(next(iter(_kept))))
    assert process.stdin
    assert process.stdout
    try:
        os.write(process.stdin.fileno(), addresses + _NO_ADDRESS)
    except BrokenPipeError:
        return b""
    # What it says of the last address comes before the next answer, where nothing reads it.
    return b"".join(takewhile(_NO_ADDRESS.__ne__, process.stdout))


@contextmanager
def kept_running() -> Iterator[None]:
    """Only for a process that runs none of the user's code, which might notice the children."""
    global _kept
    kept: dict[str, subprocess.Popen[bytes]] = {}
    _kept = kept
    try:
        yield
    finally:
        _kept = None
        for process in kept.values():
            _end(process)


def _start(path: str) -> subprocess.Popen[bytes]:
    command = ["addr2line", "--addresses", "--functions", "--inlines", "-e", path]
    pipe, variables = subprocess.PIPE, {**os.environ, "LD_PRELOAD": ""}
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=variables)


def _end(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()
