"""cuBLAS's copies of vectors and matrices between the host and the device, and the workspace that it is lent."""

from faultcuda._sim.libraries.calls import LibraryCall, routine
from faultcuda._sim.libraries.handles import handle_of
from faultcuda._sim.libraries.operands import lent_workspace
from faultcuda._sim.model.enums import CopyKind
from faultcuda._sim.status import StatusError
from faultcuda._sim.table import MODELLED


@routine(r"cublas(?P<direction>[SG]et)(?P<shape>Vector|Matrix)(?P<later>(Async)?)")
def _copy(call: LibraryCall, direction: str, shape: str, later: str) -> None:
    values = list(call.arguments.values())
    rows, columns, size, source, source_step, target, target_step, *stream = (
        [1, *values] if shape == "Vector" else values
    )
    call.require(min(size, source_step, target_step) > 0)
    call.require(min(rows, columns) >= 0, error="mapping_error" if shape == "Vector" else "invalid_value")
    kind = CopyKind.HOST_TO_DEVICE if direction == "Set" else CopyKind.DEVICE_TO_HOST
    width, height = (rows * size * columns, 1) if rows == source_step == target_step else (rows * size, columns)
    pitches = (width, width) if height == 1 else (target_step * size, source_step * size)
    try:
        if width and height:
            copy = MODELLED[f"cudaMemcpy2D{later}"].implementation
            copy(call.cuda, target, pitches[0], source, pitches[1], width, height, kind, *stream)
    except StatusError:
        call.require(False, error="mapping_error")


@routine(r"cublasSetWorkspace")
def _set_workspace(call: LibraryCall) -> None:
    handle = handle_of(call)
    call.require(call.work % 256 == 0, "work")
    handle.settings["workspace"] = lent_workspace(call.work, call.workspacesizeinbytes)
