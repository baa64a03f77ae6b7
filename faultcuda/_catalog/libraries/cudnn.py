"""cuDNN 9."""

from faultcuda._catalog.library import USUAL_EQUIVALENTS, Effect, ErrorCodes, Kind, Library, Row

_ERRORS = {
    "not_initialized": 1001,
    "bad_param": 2000,
    "not_supported": 3000,
    "arch_mismatch": 3007,
    "internal_error": 4000,
    "alloc_failed": 4003,
    "execution_failed": 5000,
}
_DESCRIBED = (
    *("Activation", "Attn", "CTCLoss", "Convolution", "Dropout", "Filter", "LRN", "OpTensor", "Pooling", "RNN"),
    *("RNNData", "ReduceTensor", "SeqData", "SpatialTransformer", "Tensor", "TensorTransform"),
)


def _descriptors(verb: str) -> str:
    fused = (f"cudnn{verb}FusedOps{each}" for each in ("ConstParamPack", "Plan", "VariantParamPack"))
    return " ".join([*(f"cudnn{verb}{each}Descriptor" for each in _DESCRIBED), *fused])


_FUNCTIONS: dict[str | None, list[Row]] = {
    "create": [
        ("cudnnCreate", "+cuDNN_handle"),
        (_descriptors("Create"), "+cuDNN_descriptor"),
        ("cudnnBackendCreateDescriptor", "_ +cuDNN_descriptor"),
    ],
    "destroy": [
        ("cudnnDestroy", "-cuDNN_handle"),
        (_descriptors("Destroy") + " cudnnBackendDestroyDescriptor", "-cuDNN_descriptor"),
    ],
    None: [("cudnnGetProperty", "", "infallible needs_no_device")],
}

LIBRARY = Library(
    name="cudnn",
    title="cuDNN",
    file_names=["libcudnn.so.9"],
    status_type="cudnnStatus_t",
    success=0,
    errors=ErrorCodes(
        _ERRORS,
        fallback=_ERRORS["internal_error"],
        equivalents=USUAL_EQUIVALENTS | {"invalid_value": "bad_param"},
    ),
    handles=[
        Kind("cuDNN_handle", _ERRORS["not_initialized"]),
        Kind("cuDNN_descriptor", _ERRORS["bad_param"], in_context=False),
    ],
    functions=_FUNCTIONS,
    effects_by_pattern={
        Effect.queues_work: r"cudnn(SetTensor$|(?!(Backend)?(Create|Destroy|[GS]et|Derive|Init|Finalize)|\w*Version))"
    },
    usual_errors={"cudnnBackendFinalize": "not_supported"},
)
