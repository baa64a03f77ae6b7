"""cuSPARSE."""

from faultcuda._catalog.library import USUAL_EQUIVALENTS, Effect, ErrorCodes, Kind, Library, Row

_ERRORS = {
    "not_initialized": 1,
    "alloc_failed": 2,
    "invalid_value": 3,
    "arch_mismatch": 4,
    "execution_failed": 6,
    "internal_error": 7,
    "not_supported": 10,
    "insufficient_resources": 11,
}
_FORMATS = ["BlockedEll", "Bsr", "Coo", "Csc", "Csr", "DnMat", "DnVec", "SlicedEll", "SpVec"]
_INFOS = ["Bsric02", "Bsrilu02", "Bsrsm2", "Bsrsv2", "Color", "Csric02", "Csrilu02", "Csru2csr", "Prune"]


def _descriptors(verb: str) -> str:
    operations = (f"cusparse{each}_{verb.lower()}Descr" for each in ("SpGEMM", "SpSM", "SpSV"))
    return " ".join([f"cusparse{verb}MatDescr", *(f"cusparse{verb}{each}Info" for each in _INFOS), *operations])


_FUNCTIONS: dict[str | None, list[Row]] = {
    "create": [
        ("cusparseCreate", "+cuSPARSE_handle"),
        (_descriptors("Create"), "+cuSPARSE_descriptor"),
        (" ".join(f"cusparseCreate{each} cusparseCreateConst{each}" for each in _FORMATS), "+cuSPARSE_descriptor"),
        ("cusparseSpMMOp_createPlan", "_ +cuSPARSE_descriptor"),
    ],
    "destroy": [
        ("cusparseDestroy", "-cuSPARSE_handle"),
        (_descriptors("Destroy") + " cusparseSpMMOp_destroyPlan", "-cuSPARSE_descriptor"),
        ("cusparseDestroyDnMat cusparseDestroyDnVec cusparseDestroySpMat cusparseDestroySpVec", "-cuSPARSE_descriptor"),
    ],
    None: [("cusparseGetProperty", "", "infallible needs_no_device"), ("cusparseGetVersion", "", "infallible")],
}

LIBRARY = Library(
    name="cusparse",
    title="cuSPARSE",
    file_names=["libcusparse.so.12"],
    status_type="cusparseStatus_t",
    success=0,
    errors=ErrorCodes(
        _ERRORS,
        fallback=_ERRORS["internal_error"],
        equivalents=USUAL_EQUIVALENTS,
    ),
    handles=[
        Kind("cuSPARSE_handle", _ERRORS["not_initialized"]),
        Kind("cuSPARSE_descriptor", _ERRORS["invalid_value"], in_context=False),
    ],
    functions=_FUNCTIONS,
    effects_by_pattern={
        Effect.queues_work: r"cusparse(?!\w*([cC]reate|[dD]estroy|[GS]et([A-Z]|$)|[bB]ufferSize|Logger))"
    },
)
