"""cuSOLVER: dense, sparse, refactoring and multi-GPU."""

from faultcuda._catalog.library import USUAL_EQUIVALENTS, Effect, ErrorCodes, Kind, Library, Row

_ERRORS = {
    "not_initialized": 1,
    "alloc_failed": 2,
    "invalid_value": 3,
    "arch_mismatch": 4,
    "mapping_error": 5,
    "execution_failed": 6,
    "internal_error": 7,
    "not_supported": 9,
}
_HANDLES = "cusolverDn{0} cusolverSp{0} cusolverRf{0} cusolverMg{0}"
_DESCRIPTORS = (
    "cusolverDn{0}Params cusolverDn{0}GesvdjInfo cusolverDn{0}SyevjInfo cusolverDnIRSInfos{0} cusolverDnIRSParams{0} "
    "cusolverMg{0}MatrixDesc cusolverSp{0}CsrcholInfo cusolverSp{0}CsrcholInfoHost cusolverSp{0}CsrluInfoHost "
    "cusolverSp{0}CsrqrInfo cusolverSp{0}CsrqrInfoHost"
)

_FUNCTIONS: dict[str | None, list[Row]] = {
    "create": [
        (_HANDLES.format("Create"), "+cuSOLVER_handle"),
        (_DESCRIPTORS.format("Create") + " cusolverMgCreateDeviceGrid", "+cuSOLVER_descriptor"),
    ],
    "destroy": [
        (_HANDLES.format("Destroy"), "-cuSOLVER_handle"),
        (_DESCRIPTORS.format("Destroy") + " cusolverMgDestroyGrid", "-cuSOLVER_descriptor"),
    ],
    None: [("cusolverGetVersion cusolverGetProperty", "", "infallible needs_no_device")],
}

LIBRARY = Library(
    name="cusolver",
    title="cuSOLVER",
    file_names=["libcusolver.so.12", "libcusolverMg.so.12"],
    status_type="cusolverStatus_t",
    success=0,
    errors=ErrorCodes(
        _ERRORS,
        fallback=_ERRORS["internal_error"],
        equivalents=USUAL_EQUIVALENTS,
    ),
    handles=[
        Kind("cuSOLVER_handle", _ERRORS["not_initialized"]),
        Kind("cuSOLVER_descriptor", _ERRORS["invalid_value"], in_context=False),
    ],
    functions=_FUNCTIONS,
    effects_by_pattern={
        Effect.queues_work: r"cusolver(?!\w*(Create|Destroy|[GS]et[A-Z]|[bB]uffer|Logger|Params|Infos|Host$))",
        # The other routines' `info` is never positive.
        Effect.reports_info: r"cusolverDn(IRSX|[SDCZX][SDCZHBKEXY]?)"
        r"((getrf|potr[fi]|sytr[fi]|trtri|geev|gesv|gels|gesvd[ajpr]?|(sy|he)[eg]v(dx?|j)?)(Strided)?(Batched)?)$",
    },
    report_parameter=r"(cusolver_)?int(_t)? (info|devInfo|d_info|infoArray)",
    stream_getter="cusolverDnGetStream",
)
