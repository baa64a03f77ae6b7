"""NCCL."""

from faultcuda._catalog.library import ErrorCodes, Kind, Library, Row

_ERRORS = {
    "unhandled_cuda_error": 1,
    "system_error": 2,
    "internal_error": 3,
    "invalid_argument": 4,
    "invalid_usage": 5,
    "remote_error": 6,
}

_FUNCTIONS: dict[str | None, list[Row]] = {
    "create": [
        ("ncclCommInitRank ncclCommInitRankConfig ncclCommInitRankScalable", "+NCCL_communicator", "joins_group"),
        ("ncclCommInitAll", "+NCCL_communicator count"),
        ("ncclCommSplit ncclCommShrink", "_ _ _ +NCCL_communicator"),
        ("ncclMemAlloc", "+NCCL_buffer size"),
        ("ncclCommRegister ncclCommWindowRegister ncclRedOpCreatePreMulSum", ""),  # They end with their communicator.
    ],
    "destroy": [
        ("ncclCommDestroy ncclCommAbort", "-NCCL_communicator"),
        ("ncclMemFree", "-NCCL_buffer"),
        ("ncclCommDeregister ncclCommWindowDeregister ncclRedOpDestroy", ""),
    ],
    None: [
        (
            "ncclAllGather ncclAllReduce ncclAlltoAll ncclBcast ncclBroadcast ncclGather ncclRecv ncclReduce "
            "ncclReduceScatter ncclScatter ncclSend",
            "",
            "queues_work joins_group reports_async_error",
        ),
        ("ncclCommGetAsyncError", "", "reads_async_error reports_async_error"),
        ("ncclGroupStart", "", "infallible"),
        ("ncclGroupEnd", "", "ends_group"),
        ("ncclGetVersion", "", "infallible needs_no_device"),
    ],
}

LIBRARY = Library(
    name="nccl",
    title="NCCL",
    file_names=["libnccl.so.2"],
    status_type="ncclResult_t",
    success=0,
    errors=ErrorCodes(
        _ERRORS,
        fallback=_ERRORS["unhandled_cuda_error"],
        equivalents={"invalid_value": "invalid_argument", "async_error": "remote_error"},
        in_progress=7,
    ),
    handles=[Kind(name, _ERRORS["invalid_argument"]) for name in ("NCCL_communicator", "NCCL_buffer")],
    functions=_FUNCTIONS,
    usual_errors={"ncclGroupEnd": "unhandled_cuda_error", "ncclGetUniqueId": "system_error"},
    report_parameter=r"ncclComm_t comm",
)
