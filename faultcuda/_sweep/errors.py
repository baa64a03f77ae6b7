"""Which errors a sweep fails a call with: only those that the call can really give."""

from faultcuda._catalog import (
    REPORTED_ERRORS,
    UNLOADING,
    Effect,
    Error,
    Library,
    bindings,
    describe,
    documented_errors,
    errors_of,
    find_error,
    redirected_library_of,
    signatures,
    status_error,
)

FAMILY_ERRORS = {
    "destroy": ["unloading"],
    "malloc": ["oom"],
    "host_malloc": ["oom"],
    "create": ["oom"],
    "launch": ["no_kernel_image"],
    "sync": ["illegal_address"],
    "capture": ["capture_invalidated"],
    "init": ["no_device"],
    "copy": ["invalid_value", "illegal_address"],
}
REFUSALS = ["oom", "invalid_value", "invalid_handle", "not_supported"]
"""Any other call that takes arguments gets the first of these that NVIDIA documents for it."""
_KERNEL_FAULT = "illegal_address"


def errors_for(name: str, *, every_documented: bool) -> list[Error]:
    if library := redirected_library_of(name):
        return _errors_of_library(library, name, every_documented)
    usual = map(find_error, FAMILY_ERRORS.get(describe(name).family or "", []))
    errors = [error for error in usual if _can_give(name, error)] or [_plausible_error(name)]
    if every_documented:
        errors += map(status_error, sorted(documented_errors(name)))
    return list(dict.fromkeys(errors))


def _errors_of_library(library: Library, name: str, every_documented: bool) -> list[Error]:
    function = describe(name)
    if function.family == "destroy":
        errors = [UNLOADING]
    else:
        meaning = _KERNEL_FAULT if Effect.queues_work in function.effects else "invalid_value"
        usual = find_error(library.usual_errors.get(name, "oom" if function.family == "create" else meaning))
        errors = [status_error(usual.status_in(library), library)]
    errors += [each for each in REPORTED_ERRORS if each.needs and each.needs in function.effects]
    if every_documented:
        declared = signatures.prototype(name, signatures.MAJOR_VERSIONS[0], library.name)
        listed = [status_error(each, library) for each in sorted(declared.errors)] if declared else []
        errors += listed or errors_of(library)
    return list(dict.fromkeys(errors))


def _can_give(name: str, error: Error) -> bool:
    """NVIDIA's lists are incomplete, so only what is plainly impossible is ruled out."""
    function = describe(name)
    if error.name == "no_kernel_image":
        return "kernel" in function.arguments or error.number in documented_errors(name)
    return not (error.breaks_capture and Effect.begins_capture in function.effects)


def _plausible_error(name: str) -> Error:
    effects, prototype = describe(name).effects, bindings.prototype(name)
    # With no argument to refuse, a call fails only if the context or the process is beyond use.
    can_refuse = (prototype is None or prototype.inputs) and not effects & (
        Effect.synchronizes | Effect.switches_context
    )
    refusals = (error for error in map(find_error, REFUSALS) if can_refuse and error.number in documented_errors(name))
    return next(refusals, UNLOADING if Effect.survives_sticky in effects else find_error(_KERNEL_FAULT))
