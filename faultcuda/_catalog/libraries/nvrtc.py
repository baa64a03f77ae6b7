"""NVRTC."""

from faultcuda._catalog.library import Effect, ErrorCodes, Kind, Library, Row

_ERRORS = {
    "oom": 1,
    "program_creation_failure": 2,
    "invalid_input": 3,
    "invalid_program": 4,
    "invalid_option": 5,
    "compilation": 6,
    "builtin_operation_failure": 7,
    "internal_error": 11,
}

_FUNCTIONS: dict[str | None, list[Row]] = {
    "create": [("nvrtcCreateProgram", "+NVRTC_program")],
    "destroy": [("nvrtcDestroyProgram", "-NVRTC_program")],
    None: [("nvrtcVersion nvrtcGetNumSupportedArchs nvrtcGetSupportedArchs", "", "infallible")],
}

LIBRARY = Library(
    name="nvrtc",
    title="NVRTC",
    file_names=["libnvrtc.so.13"],
    status_type="nvrtcResult",
    success=0,
    errors=ErrorCodes(
        _ERRORS,
        fallback=_ERRORS["internal_error"],
        equivalents={"invalid_value": "invalid_input", "unloading": "invalid_program"},
    ),
    handles=[Kind("NVRTC_program", _ERRORS["invalid_program"], in_context=False, released_by_address=True)],
    functions=_FUNCTIONS,
    effects_by_pattern={Effect.needs_no_device: r"nvrtc"},
    usual_errors={"nvrtcCompileProgram": "compilation"},
)
