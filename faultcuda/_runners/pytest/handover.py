"""What a trial's fork has worked out that later forks would have to work out again: stacks, and parsed kernels."""

import pickle
from contextlib import suppress
from pathlib import Path

from faultcuda._errors import Unmodelled
from faultcuda._intercept.native import described_stacks
from faultcuda._sim.model.code import compile_for, parsed_images
from faultcuda._sim.model.machine import Machine
from faultcuda._sim.status import StatusError

_FILE = "handover"


def leave(folder: Path) -> None:
    """In the fork, as it ends."""
    if any(news := (described_stacks.news(), list(parsed_images))):
        with suppress(OSError):
            (folder / _FILE).write_bytes(pickle.dumps(news))


def take(folder: Path, *, is_last: bool) -> bool:
    """In each process that later forks descend from. Return whether there was anything."""
    stacks, images = {}, []
    with suppress(OSError, EOFError, pickle.UnpicklingError):  # A fork that was killed may have left half a file.
        stacks, images = pickle.loads((folder / _FILE).read_bytes())
        if is_last:
            (folder / _FILE).unlink()
        described_stacks.learn(stacks)
        for image in images:
            with suppress(StatusError, Unmodelled):
                compile_for(image, Machine.current.devices[0].capability)
    parsed_images.clear()
    return bool(stacks or images)
