"""cuRAND's host API."""

from faultcuda._catalog.library import Effect, ErrorCodes, Kind, Library, Row

_ERRORS = {
    "not_initialized": 101,
    "allocation_failed": 102,
    "type_error": 103,
    "out_of_range": 104,
    "length_not_multiple": 105,
    "launch_error": 201,  # `launch_failure` and `launch_failed` are CUDA's, and sticky.
    "preexisting_failure": 202,
    "initialization_failed": 203,
    "arch_mismatch": 204,
    "internal_error": 999,
}

_FUNCTIONS: dict[str | None, list[Row]] = {
    "create": [
        ("curandCreateGenerator curandCreateGeneratorHost", "+cuRAND_generator"),
        ("curandCreatePoissonDistribution", "+cuRAND_distribution"),  # Its first argument is in no integer word.
    ],
    "destroy": [("curandDestroyGenerator", "-cuRAND_generator"), ("curandDestroyDistribution", "-cuRAND_distribution")],
    None: [("curandGetVersion curandGetProperty", "", "infallible needs_no_device")],
}

LIBRARY = Library(
    name="curand",
    title="cuRAND",
    file_names=["libcurand.so.10"],
    status_type="curandStatus_t",
    success=0,
    errors=ErrorCodes(
        _ERRORS,
        fallback=_ERRORS["internal_error"],
        equivalents={
            "oom": "allocation_failed",
            "invalid_value": "not_initialized",
            "unloading": "not_initialized",
            "no_device": "initialization_failed",
            "no_kernel_image": "arch_mismatch",
            "illegal_address": "launch_error",
        },
    ),
    handles=[Kind(name, _ERRORS["not_initialized"]) for name in ("cuRAND_generator", "cuRAND_distribution")],
    functions=_FUNCTIONS,
    effects_by_pattern={Effect.queues_work: r"curandGenerate"},
    simulator_note="cuRAND's numbers on the simulator repeat for a seed, but they are not those of a GPU.",
)
