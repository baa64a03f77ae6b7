"""The command that repeats one trial of a command."""

import shlex
import shutil
import sys
from dataclasses import replace

from faultcuda._runners.setup import Setup


def replay_command(verb: str, command: list[str], setup: Setup, specs: tuple[str, ...], strict: bool) -> str:
    options = setup.options.replaying(setup.device, specs, strict)
    flags = replace(options, max_trials=1 if verb == "sweep" and not specs else None).as_flags("--")
    program = ["faultcuda"] if shutil.which("faultcuda") else [sys.executable, "-m", "faultcuda"]
    return shlex.join([*program, verb, *flags, "--", *command])
