"""cuBLAS and cuBLASLt."""

from faultcuda._catalog.library import USUAL_EQUIVALENTS, Effect, ErrorCodes, Kind, Library, Row

_ERRORS = {
    "not_initialized": 1,
    "alloc_failed": 3,
    "invalid_value": 7,
    "arch_mismatch": 8,
    "mapping_error": 11,
    "execution_failed": 13,
    "internal_error": 14,
    "not_supported": 15,
}
_DESCRIPTORS = ["EmulationDesc", "MatmulDesc", "MatmulPreference", "MatrixLayout", "MatrixTransformDesc"]

_FUNCTIONS: dict[str | None, list[Row]] = {
    "create": [
        ("cublasCreate cublasLtCreate cublasXtCreate", "+cuBLAS_handle"),
        (" ".join(f"cublasLt{each}Create" for each in _DESCRIPTORS), "+cuBLAS_descriptor"),
    ],
    "destroy": [
        ("cublasDestroy cublasLtDestroy cublasXtDestroy", "-cuBLAS_handle"),
        (" ".join(f"cublasLt{each}Destroy" for each in _DESCRIPTORS), "-cuBLAS_descriptor"),
    ],
    None: [("cublasGetVersion cublasGetProperty cublasLtGetProperty", "", "infallible needs_no_device")],
}

LIBRARY = Library(
    name="cublas",
    title="cuBLAS",
    file_names=["libcublas.so.13", "libcublasLt.so.13"],
    status_type="cublasStatus_t",
    success=0,
    errors=ErrorCodes(
        _ERRORS,
        fallback=_ERRORS["internal_error"],
        equivalents=USUAL_EQUIVALENTS,
    ),
    handles=[
        Kind("cuBLAS_handle", _ERRORS["not_initialized"]),
        Kind("cuBLAS_descriptor", _ERRORS["invalid_value"], in_context=False),
    ],
    functions=_FUNCTIONS,
    effects_by_pattern={
        Effect.queues_work: r"cublas(Lt(Matmul|MatrixTransform)$|[GS]et(Vector|Matrix)"
        r"|(?!(Xt)?(Create|Destroy|[GS]et|Device|Max)|Lt|Logger))",
        Effect.reports_info: r"cublas[SDCZ](getrf|getri|matinv|gels)Batched",
    },
    report_parameter=r"int (info|devInfoArray)",
    stream_getter="cublasGetStream_v2",
)
