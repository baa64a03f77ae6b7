"""`faultcuda run` and `faultcuda sweep`."""

import shlex
import shutil
import signal
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from .._commands import CommandRunner, run_in_foreground
from .._judge import judge, summarize
from .._options import Options
from .._records import Result
from .._rules import read_place
from .._setup import Setup, prepare
from .._sweep import Progress, Sweeper
from .._trial import Subject, Trial

_BODY = tuple(map(read_place, ["__main__:<module>", "main"]))
_SIGNALLED = 128
_say = partial(print, file=sys.stderr, flush=True)


def run_command(command: list[str], options: Options) -> int:
    setup = prepare(options, Path.cwd())
    subject = Subject(shlex.join(command), Path.cwd(), _BODY, is_command=True, caches=setup.caches)
    result, status = (_sweep if options.sweep else _run)(command, setup, subject)
    setup.gate.screen(result)
    report = setup.gate.close([result], interrupted=options.sweep and status != 0)
    report.notes += setup.blind_spots()
    for text in reversed(setup.hooks.hook.faultcuda_summarize(report=report)):
        _say(text)
    return status or int(bool(report.failures))


def _run(command: list[str], setup: Setup, subject: Subject) -> tuple[Result, int]:
    run = run_in_foreground(command, setup)
    findings = judge(setup.hooks, Trial(subject, run), partial(_replay, "run", command, setup, setup.options.inject))
    result = summarize(subject.id, run, findings)
    if not result.calls and not run.fired and not run.ending:
        result.notes.append("it made no CUDA call that faultcuda saw")
    code = run.exit_code
    return result, 1 if code is None else code if code >= 0 else _SIGNALLED - code


def _sweep(command: list[str], setup: Setup, subject: Subject) -> tuple[Result, int]:
    result = Result(subject.id, "", swept=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    replay, progress = partial(_replay, "sweep", command, setup), Progress(subject.id, _say)
    try:
        Sweeper(subject, CommandRunner(command, setup), setup.options, setup.hooks, replay, progress, result).sweep()
    except KeyboardInterrupt:
        return result, _SIGNALLED + signal.SIGINT
    return result, 0


def _replay(verb: str, command: list[str], setup: Setup, specs: tuple[str, ...], strict: bool) -> str:
    options = setup.options.replaying(setup.device, specs, strict)
    flags = replace(options, max_trials=1 if verb == "sweep" and not specs else None).as_flags("--")
    program = ["faultcuda"] if shutil.which("faultcuda") else [sys.executable, "-m", "faultcuda"]
    return shlex.join([*program, verb, *flags, "--", *command])
