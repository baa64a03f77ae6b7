"""The exceptions that faultcuda itself raises."""

import sys
from collections.abc import Iterable


class FaultcudaError(Exception):
    """The root of them all. The message names the cause and the cure, so it is shown without a traceback."""


class UsageError(FaultcudaError, ValueError):
    """A spec, an option or a file is wrong."""


class Unmodelled(FaultcudaError, NotImplementedError):
    """The simulator was asked for a call or an instruction that it does not model."""


def require_linux() -> None:
    """Call it before importing the engine, which may not even load elsewhere."""
    if sys.platform != "linux":
        raise UsageError("injection, the simulator and sweeps need Linux. Run them in WSL, a container or CI.")


def nearest(word: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid names nearest to a misspelt one."""
    from difflib import get_close_matches

    names = {name.lower(): name for name in valid}
    if close := get_close_matches(word.lower(), names):
        return f"Did you mean {' or '.join(names[name] for name in close)}?"
    common = [name for name in names.values() if name.islower()] or list(names.values())[:10]
    return f"Valid names include {', '.join(common)}."
