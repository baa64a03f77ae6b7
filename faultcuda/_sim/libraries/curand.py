"""cuRAND's host API. Every pseudo-random generator is NumPy's PCG64 here, so the numbers are not a GPU's."""

from collections.abc import Callable

import numpy as np

from faultcuda._catalog import KINDS
from faultcuda._sim.libraries import handles
from faultcuda._sim.libraries.calls import LibraryCall, routine
from faultcuda._sim.libraries.handles import Handle, handle_of
from faultcuda._sim.libraries.precisions import Array

_PSEUDO_RANDOM = (100, 101, 121, 141, 142, 161)  # curandRngType_t, and below curandOrdering_t
_QUASI_RANDOM = (200, 201, 202, 203, 204)
_PSEUDO_ORDERINGS = range(100, 105)
_MOST_ON_HOST = 1 << 32
_DEFAULT, _XORWOW, _MERSENNE_TWISTERS = 100, 101, (141, 142)


@routine("curandCreateGenerator(?P<on_host>Host)?")
def _create(call: LibraryCall, on_host: str | None) -> None:
    if call.rng_type in _QUASI_RANDOM:
        raise call.unmodelled("for quasi-random numbers")
    call.require(call.rng_type in _PSEUDO_RANDOM, error="type_error")
    method = _XORWOW if call.rng_type == _DEFAULT else call.rng_type
    handles.create(call, Handle(KINDS["cuRAND_generator"], on_host=on_host, method=method, seed=0, offset=0, drawn=0))


@routine("curandSet(PseudoRandom)?Generator(?P<setting>Seed|Offset)")
def _restart(call: LibraryCall, setting: str) -> None:
    settings = handle_of(call).settings
    call.require(setting == "Seed" or settings["method"] not in _MERSENNE_TWISTERS, error="type_error")
    settings |= {setting.lower(): call.arguments[setting.lower()], "drawn": 0}


@routine("curandSetGeneratorOrdering")
def _set_ordering(call: LibraryCall) -> None:
    handle_of(call)
    call.require(call.order in _PSEUDO_ORDERINGS, error="out_of_range")


@routine("curandSetQuasiRandomGeneratorDimensions|curandGenerateLongLong")
def _refuse_for_pseudo_random(call: LibraryCall) -> None:
    handle_of(call)
    call.require(False, error="type_error")


@routine("curandGenerateSeeds")
def _prepare(call: LibraryCall) -> None:
    handle_of(call)


def _uniform(bits: Array) -> Array:
    """As in cuRAND, 1 is included and 0 is not."""
    return np.asarray(((bits >> 11) + 1) / 2.0**53)


def _normal(call: LibraryCall, bits: Array) -> Array:
    radius, angle = np.sqrt(-2 * np.log(_uniform(bits[::2]))), 2 * np.pi * _uniform(bits[1::2])
    return np.asarray(call.mean + call.stddev * (radius * [np.sin(angle), np.cos(angle)]).T.ravel())


_DISTRIBUTIONS: dict[str, Callable[[LibraryCall, Array], Array]] = {
    "": lambda call, bits: bits >> 32,
    "Uniform": lambda call, bits: _uniform(bits),
    "Normal": _normal,
    "LogNormal": lambda call, bits: np.exp(_normal(call, bits)),
    "Poisson": lambda call, bits: np.random.default_rng(bits[:1]).poisson(call.arguments["lambda"], len(bits)),
}


@routine(f"curandGenerate(?P<distribution>{'|'.join(_DISTRIBUTIONS)})(Double)?")
def _generate(call: LibraryCall, distribution: str) -> None:
    """Each number takes one draw, so an offset skips just that many."""

    def take_draws() -> int:
        settings["drawn"] += length
        return int(settings["offset"] + settings["drawn"] - length)

    def compute(output: Array) -> None:
        if output.size:
            start = starts.pop() if starts else take_draws()  # Each launch of a graph goes on.
            bits = np.random.PCG64(seed).advance(start).random_raw(length)
            output[...] = _DISTRIBUTIONS[distribution](call, np.asarray(bits))

    generator, length = handle_of(call), call.num if "num" in call.arguments else call.n
    call.require("Normal" not in distribution or length % 2 == 0, error="length_not_multiple")
    call.require(0 < call.arguments.get("lambda", 1) <= 400_000, error="out_of_range")
    settings = generator.settings
    seed, starts = [settings["seed"], settings["method"]], [take_draws()]
    if settings["on_host"]:
        call.require(length < _MOST_ON_HOST, error="out_of_range")
        compute(values := np.zeros(length, call.precision_of("outputptr").stored))
        call.write("outputptr", values)
    else:
        call.queue(generator.stream, compute, call.vector("outputptr", length, True))
