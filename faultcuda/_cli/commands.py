"""`faultcuda run` and `faultcuda sweep`."""

import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from faultcuda._errors import UsageError, describe_failure
from faultcuda._gate import has_nothing_to_try
from faultcuda._intercept import native as native_shim
from faultcuda._isolation import Terminated, interrupt_on_termination
from faultcuda._judging import summarize
from faultcuda._options import Options
from faultcuda._records import Outcome, Result, Run
from faultcuda._runners.command import CommandSweep, CommandTest, replay_command, run_in_foreground
from faultcuda._runners.setup import Setup, prepare

_SIGNALLED = 128
_OWN_FAILURE = 2
_say = partial(print, file=sys.stderr, flush=True)


def run_command(command: list[str], options: Options, skip_status: int = 0) -> int:
    """With a `skip_status` it is one sweep of many, and ends with that if it has nothing to try."""
    if options.shard and not options.sweep:
        raise UsageError("shard= divides a sweep, and `faultcuda run` runs its command whole. Leave it out.")
    setup = prepare(options, Path.cwd())
    setup.gate.open_files()
    results: list[Result] = []
    sweep, status, interrupted = CommandSweep(setup, partial(_say, end=""), sys.stderr.isatty(), results), 0, False
    try:
        if options.sweep:
            with interrupt_on_termination():
                sweep.sweep(command)
        else:
            status = _run(command, setup, results)
    except KeyboardInterrupt as interrupt:
        number = interrupt.number if isinstance(interrupt, Terminated) else signal.SIGINT
        status, interrupted = _SIGNALLED + number, True
    except UsageError:
        raise
    except Exception as error:
        results.append(
            Result(CommandTest.whole(command).id, Outcome.UNKNOWN, internal_errors=[describe_failure(error)])
        )
    for result in results:
        setup.gate.screen(result)
    may_be_idle = skip_status and not interrupted and not native_shim.problem(setup.device)
    is_idle = bool(may_be_idle) and all(has_nothing_to_try(result, options) for result in results)
    report = setup.gate.close(results, interrupted, sweep.failures, is_excused=is_idle)
    report.notes += [*[f"Note: {setup.project.describe()}."] * options.sweep, *setup.blind_spots()]
    for text in setup.gate.summarize(report):
        with suppress(OSError):  # After SIGHUP there is no terminal.
            _say(text)
    if any(result.internal_errors for result in results):
        return _OWN_FAILURE
    if is_idle and not report.failures and all(result.swept for result in results):
        return skip_status
    return status or int(bool(report.failures))


def _run(command: list[str], setup: Setup, results: list[Result]) -> int:
    """Add a result for each test, and return the command's own exit status."""
    run, parts, interrupt = run_in_foreground(command, setup)
    *tests, rest = (_judge(test, part, command, setup) for test, part in parts)
    rest.calls, rest.fired = (
        getattr(rest, name) - sum(getattr(each, name) for each in tests) for name in ("calls", "fired")
    )
    is_explained = rest.outcome == Outcome.PASSED or any(each.outcome == Outcome.FAILED for each in tests)
    has_news = rest.findings or rest.fired or rest.notes or rest.internal_errors or not (tests and is_explained)
    if not run.reached and not run.fired and not run.ending:
        rest.notes.append("it made no CUDA call that faultcuda saw")
    results += [*tests, rest] if has_news or rest.notes else tests
    if interrupt:
        raise Terminated(interrupt)
    code = run.exit_code
    return 1 if code is None else code if code >= 0 else _SIGNALLED - code


def _judge(test: CommandTest, run: Run, command: list[str], setup: Setup) -> Result:
    """A fault counts calls from the start of the command, so only the whole command repeats one that it was given."""
    judge, specs = setup.judge(test.subject(setup.caches, is_alone=False)), setup.options.inject
    replay = partial(replay_command, "run", command if specs else test.command, setup, specs)
    run = judge.mark(run)
    result = summarize(test.id, run, judge.findings(run, None, replay))
    result.outcome = result.outcome if run.outcome else Outcome.UNKNOWN
    return result
