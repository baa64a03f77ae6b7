"""The catalog against the installed bindings."""

import re
from inspect import signature

import pytest

from faultcuda._catalog import FUNCTIONS, KINDS, RUNTIME, bindings, describe, driver_calls, library_of

VERBS = re.compile(
    r"(Alloc|Malloc|Create|Destroy|Free|Release|Retain|Load|Unload|Register|Unregister|Open|Close|Import|Instantiate"
    r"|Clone|Map|Unmap|Reserve|Launch|Memcpy|Memset|Synchronize|BeginCapture|BeginRecapture|EndCapture)(?![a-z])"
)
OWN_NOTHING = re.compile(
    r"Node|TensorMap|EGLStream|Cig"  # Parts of a graph, a plain struct, and another API's streams.
    r"|Callback|Notification|SetMapFlags|MemMapArray|FuncLoad|UserObject|_v2"
)


def test_every_function_that_acquires_releases_copies_or_launches_has_a_row():
    named = [name for name in bindings.functions() if VERBS.search(name) and not OWN_NOTHING.search(name)]
    assert len(named) > 200
    assert [name for name in named if name not in FUNCTIONS] == []


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_what_can_be_acquired_can_be_released(kind):
    assert any(function.acquires is kind for function in FUNCTIONS.values())
    assert any(function.releases is kind for function in FUNCTIONS.values())


def test_each_role_is_on_an_argument_whose_name_fits_it():
    fits = {
        "size": r"(?i).*(size|count|width|height).*|N",
        "height": "height",
        "extent": "extent",
        "channel_format": "desc",
        "array_2d": "pAllocateArray",
        "array_3d": "pAllocateArray|pMipmappedArrayDesc",
        "launch_config": "config",
        "graph": r"(?i)h?graph",
        "stream": r"(?i)h?stream",
        "kernel": r"f|func",
    }
    wrong = []
    for name in FUNCTIONS.keys() & bindings.functions().keys():
        parameters = list(signature(bindings.functions()[name]).parameters)
        roles = FUNCTIONS[name].inputs
        wrong += [(name, role) for i, role in enumerate(roles) if not re.fullmatch(fits.get(role, ".*"), parameters[i])]
        if FUNCTIONS[name].releases:
            assert len(roles) == len(parameters), name
        if any(role[0] == "+" for role in FUNCTIONS[name].arguments):
            assert bindings.output_count(name), name
    assert wrong == []


def test_a_runtime_function_and_the_driver_calls_behind_it_agree():
    for name, function in FUNCTIONS.items():
        if library_of(name) is RUNTIME and function.family not in (None, "init"):
            behind = [describe(each) for each in driver_calls(name) if each in FUNCTIONS]
            facts = {(each.family, each.acquires, each.releases) for each in behind}
            assert facts <= {(function.family, function.acquires, function.releases)}, name
            assert facts or re.search("ExecutionCtx|Graphics|ExternalMemoryGet", name), name


def test_a_call_that_takes_resources_is_no_question_though_it_survives_a_sticky_error():
    names = "cudaGetDevice cublasSetStream cuMemSetAccess cuKernelSetAttribute cuGraphAddKernelNode cudaMemGetInfo"
    assert [name for name in names.split() if describe(name).is_question] == ["cudaGetDevice", "cublasSetStream"]
