"""`not-fired` for a condition that was to happen before chosen calls, and met none."""

from collections.abc import Iterator

from faultcuda.plugin import Finding, Severity, Trial, hookimpl


@hookimpl
def faultcuda_check(trial: Trial) -> Iterator[Finding]:
    for spec in trial.conditions:
        if "," in spec and spec not in trial.run.imposed and not trial.run.has_died:
            details = "It selects among the calls that are made through cuda.bindings."
            # A sweep gives the spec to every test, and it need not suit them all.
            severity = Severity.WARNING if trial.control else Severity.ERROR
            message, evidence = f"{spec} matched no call", "the condition was armed, and met no call"
            yield Finding("not-fired", message, severity=severity, details=details, fault=spec, evidence=evidence)
