"""cuFFT."""

from faultcuda._catalog.library import Effect, ErrorCodes, Kind, Library, Row

_ERRORS = {
    "invalid_plan": 1,
    "alloc_failed": 2,
    "invalid_type": 3,
    "invalid_value": 4,
    "internal_error": 5,
    "exec_failed": 6,
    "setup_failed": 7,
    "invalid_size": 8,
    "no_workspace": 13,
    "not_supported": 16,
}

_FUNCTIONS: dict[str | None, list[Row]] = {
    "create": [
        ("cufftCreate cufftPlan1d cufftPlan2d cufftPlan3d cufftPlanMany", "+cuFFT_plan"),
        ("cufftXtMalloc", "_ +cuFFT_descriptor"),
    ],
    "destroy": [("cufftDestroy", "-cuFFT_plan"), ("cufftXtFree", "-cuFFT_descriptor")],
    None: [("cufftGetVersion cufftGetProperty", "", "infallible needs_no_device")],
}
_MAKERS = ["MakePlan1d", "MakePlan2d", "MakePlan3d", "MakePlanMany", "MakePlanMany64", "XtMakePlanMany"]

LIBRARY = Library(
    name="cufft",
    title="cuFFT",
    file_names=["libcufft.so.12"],
    status_type="cufftResult",
    success=0,
    errors=ErrorCodes(
        _ERRORS,
        fallback=_ERRORS["internal_error"],
        equivalents={"oom": "alloc_failed", "invalid_handle": "invalid_plan", "illegal_address": "exec_failed"},
    ),
    handles=[
        Kind("cuFFT_plan", _ERRORS["invalid_plan"], is_int=True),
        Kind("cuFFT_descriptor", _ERRORS["invalid_value"]),
    ],
    functions=_FUNCTIONS,
    effects_by_pattern={Effect.queues_work: r"cufft(Xt)?(Exec|Memcpy)"},
    usual_errors={f"cufft{each}": "alloc_failed" for each in _MAKERS},
)
