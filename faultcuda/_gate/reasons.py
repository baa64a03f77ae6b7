"""The reasons for which a run fails the gate. Each function returns a sentence, or "" if its reason does not hold."""

from collections import Counter

from faultcuda._errors import InternalError
from faultcuda._faults import parse_spec
from faultcuda._options import Options
from faultcuda._options.values import first_and_count, plural
from faultcuda._records import Outcome, Report, Result, Verdict


def new_findings(report: Report, options: Options) -> str:
    failing = [finding for finding in report.findings if finding.fails(strict=report.strict)]
    count, tests = len(report.group(failing)), len({finding.test for finding in failing})
    where = f" in {tests:,} tests" if tests > 1 else ""
    return f"{plural(count, 'new finding' if options.baseline else 'finding')}{where}." if failing else ""


def own_failure(description: str, options: Options) -> str:
    summary = description.partition("\n")[0].removesuffix(".")
    return f"{InternalError(summary)}. {f'The log {options.log} has' if options.log else 'log=PATH records'} more."


def did_not_finish(report: Report, options: Options) -> str:
    if report.interrupted:
        return "The run was interrupted."
    if failed := [result for result in report.results if result.internal_errors]:
        return (
            f"In {first_and_count([each.id for each in failed])}, {own_failure(failed[0].internal_errors[0], options)}"
        )
    return ""


def proves_nothing(report: Report, options: Options) -> str:
    """Return why it would mean nothing that the run has no findings."""
    results = report.results
    if reason := did_not_finish(report, options) or _lost_trials(results):
        return reason
    if _misses_the_changes(report, options):
        return ""
    swept = [result for result in results if result.swept and result.outcome != Outcome.SKIPPED]
    if judged := list(filter(_has_a_verdict, swept)):
        is_all_dependencies = not options.changed and all(result.only_dependencies for result in judged)
        cure = "If an installed package is what you test, add own=PACKAGE."
        return f"No site of the project was swept, only those of dependencies. {cure}" if is_all_dependencies else ""
    if any(result.left for result in swept):
        return f"Nothing could be swept: budget={options.budget:g} ran out before any trial. Give it more seconds."
    if options.changed and report.unswept and not any(each.trials or each.unmodelled for each in swept):
        return ""  # What has changed is reached only where nothing is swept, as in an import. The notes say so.
    if options.inject and any(result.fired for result in swept):
        return ""
    if options.inject and not any(parse_spec(spec).faults for spec in options.inject):
        is_tried = not swept or any(result.trials for result in swept)
        return "" if is_tried else "Nothing could be swept: nothing passed without the condition."
    passed = [result for result in swept if result.outcome == Outcome.PASSED]
    if passed and not any(result.calls for result in swept):
        return "The sweep saw no CUDA call. `faultcuda doctor` says which calls can be seen on this machine."
    is_explained = any(finding.kind == "not-fired" for result in results for finding in result.findings)
    if options.inject and not any(result.fired for result in results) and (swept or not is_explained):
        specs = " or ".join(options.inject)
        hint = " A stack's id changes when its lines move, so sweep again." if "stack=" in specs else ""
        return f"No call matched inject={specs}, so nothing was injected.{hint}"
    if passed:
        hint = "Check only=PATH." if options.only and not report.sites else "The notes say why."
        return f"Nothing could be swept: no trial reached a verdict. {hint}"
    if swept or (options.sweep and not any(result.fired for result in results)):
        return "Nothing could be swept: nothing passed without faults."
    return ""


def low_coverage(report: Report, options: Options) -> str:
    if not (limit := options.fail_under) or _misses_the_changes(report, options):
        return ""
    if report.coverage is None:
        return f"fail-under={limit:g} needs a sweep, and nothing was swept."
    if report.coverage < limit:
        return f"Fault-site coverage of {report.coverage_text} is below fail-under={limit:g}."
    if report.unmodelled:
        tests = plural(len(report.unmodelled), "test")
        return f"fail-under={limit:g} cannot be shown to hold: {tests} could not run on the simulator."
    if unknown := [each for each in report.results if each.left and not each.attempts]:
        return f"fail-under={limit:g} cannot be shown to hold: budget= left {plural(len(unknown), 'test')} unseen."
    return ""


def what_was_left(report: Report, options: Options) -> list[str]:
    """Return the notes on `changed` and `budget`. They are no reasons to fail."""
    if _misses_the_changes(report, options):
        return [f"No call passes through code that has changed since {options.changed}."]
    if not (left := [result for result in report.results if result.left]):
        return []
    trials, tests = plural(sum(each.left for each in left), "trial"), plural(len(left), "test")
    sites = plural(sum(all(each.verdict == Verdict.CUT for each in site.attempts) for site in report.sites), "site")
    return [f"budget={options.budget:g} left at least {trials} of {tests}. {sites} had no trial at all."]


def _misses_the_changes(report: Report, options: Options) -> bool:
    is_whole = not (report.unmodelled or any(result.left for result in report.results))
    return bool(options.changed and report.unswept and not report.sites and is_whole)


def _lost_trials(results: list[Result]) -> str:
    tried = {"", *(result.id for result in results if result.trials or result.left)}
    if not (lost := Counter(result.shares_with for result in results if result.shares_with not in tried)):
        return ""
    test = min(lost)
    cure = "Have it run and pass, or use depth=sites."
    return f"{test} was not swept, and {plural(lost[test], 'test')} relied on its trials. {cure}"


def has_nothing_to_try(result: Result, options: Options) -> bool:
    """Return whether it is no failing of a test's that its sweep proves nothing."""
    if result.internal_errors or result.unmodelled:
        return not (result.internal_errors or options.fail_under)
    is_idle = not (result.calls and (result.attempts or result.trials))
    return result.outcome == Outcome.SKIPPED or (
        result.outcome == Outcome.PASSED and (is_idle or result.only_dependencies)
    )


def _has_a_verdict(result: Result) -> bool:
    return any(attempt.verdict in (Verdict.SURVIVED, Verdict.FAILED) for attempt in result.attempts)
