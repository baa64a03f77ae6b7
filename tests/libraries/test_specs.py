"""The libraries in the catalog, and the words for them in a spec."""

import re

import pytest

from faultcuda._catalog import (
    FUNCTIONS,
    REDIRECTED,
    Effect,
    bindings,
    describe,
    errors_of,
    find_error,
    signatures,
    unversioned,
)
from faultcuda._catalog.functions import FUNCTIONS_BY_LIBRARY, failable_symbols
from faultcuda._errors import UsageError
from faultcuda._faults import parse_spec
from faultcuda._intercept.native.stack_words import integer_word
from faultcuda._sweep.errors import errors_for

each_library = pytest.mark.parametrize("library", REDIRECTED.values(), ids=REDIRECTED)


@pytest.mark.parametrize(
    ("spec", "clean"),
    [
        (" CUBLAS = Alloc Failed ", "cublas=alloc_failed"),
        ("cublassgemm=CUBLAS_STATUS_EXECUTION_FAILED", "cublasSgemm=execution_failed"),
        ("cublasSgemm_v2=13", "cublasSgemm_v2=execution_failed"),
        ("cusolverDnDgetrf_bufferSize=6", "cusolverDnDgetrf_bufferSize=execution_failed"),
        ("cusolverDnDgetrf=INFO", "cusolverDnDgetrf=info"),
        ("curand=launch_failure", "curand=launch_error"),
        ("nccl=ncclRemoteError", "nccl=remote_error"),
        ("nvrtc=NVRTC_ERROR_COMPILATION", "nvrtc=compilation"),
        ("cudnn=4005", "cudnn=CUDNN_STATUS_INTERNAL_ERROR_BAD_LAUNCH_PARAM"),
        ("create=CUFFT_ALLOC_FAILED", "create=alloc_failed"),
    ],
)
def test_a_spec_as_people_type_it(spec, clean):
    (fault,) = parse_spec(spec).faults
    assert (str(fault), parse_spec(clean).faults) == (clean, (fault,))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("cufft=exec_fail", "not an error of cuFFT. Did you mean exec_failed"),
        ("cublas=2", "not an error of cuBLAS"),
        ("cublas=CUBLAS_STATUS_SUCCESS", "means success"),
        ("cublasSgemm=info", "never reports 'info'. Name a function of cublas or cusolver"),
        ("cusolverDnDgetrs=info", "never reports 'info'"),
        ("cufft=async_error", "Name a function of nccl"),
        ("malloc=alloc_failed", "a library's error"),
        ("cublasSgem=oom", "Did you mean .*cublasSgemm"),
        ("cublasGetStatusString=oom", "is not a family"),
    ],
)
def test_a_bad_spec_names_its_cause(spec, message):
    with pytest.raises(UsageError, match=message):
        parse_spec(spec)


def test_no_librarys_name_hides_one_of_cudas():
    assert [name for name, number in bindings.error_numbers().items() if find_error(name).number != number] == []


@each_library
def test_each_short_name_is_the_headers_for_that_number(library):
    own_words = {"oom": "out_of_memory", "launch_error": "launch_failure"}
    for error in errors_of(library):
        spellings = [re.sub("[^a-z]", "", each.lower()) for each in error.spellings(library)]
        assert any(each.endswith(own_words.get(error.name, error.name).replace("_", "")) for each in spellings)


@each_library
def test_every_function_that_makes_or_destroys_something_has_a_row(library):
    names = set(map(unversioned, failable_symbols(library)))
    verbs = r"[cC]reate(?!Identity|Status)|[dD]estroy|Free|Malloc|CommInit|CommSplit|Abort"
    assert {name for name in names if re.search(verbs, name)} <= FUNCTIONS_BY_LIBRARY[library].keys() <= names


@each_library
def test_a_handles_role_is_on_an_argument_whose_type_fits_it(library):
    made, released = set(), set()
    for declared in failable_symbols(library).values():
        integers = [each for each in declared.parameters if each.stars or each.base != "double"]
        for role, parameter in zip(describe(unversioned(declared.name)).arguments, integers, strict=False):
            is_by_address = role[0] == "+" or "NVRTC" in role
            found = role[1:], parameter.base.replace("Const", ""), parameter.stars - is_by_address
            {"+": made, "-": released}.get(role[0], set()).add(found)
    assert made == released != set()


@each_library
def test_every_function_gets_an_error_that_its_library_has(library):
    statuses = set(signatures.error_numbers(library.name).values())
    for declared in failable_symbols(library).values():
        first, *reported = errors_for(name := unversioned(declared.name), every_documented=False)
        assert first.status_in(library) in statuses
        assert not first.sticky
        assert not reported or integer_word(declared, library.report_parameter) >= 0, name


def test_only_a_routine_whose_info_can_be_positive_reports_one():
    reporting = "cusolverDnSgetrf cusolverDnXgesvd cusolverDnZheevjBatched cusolverDnDSgesv cublasCgetriBatched"
    silent = "cusolverDnSgetrs cusolverDnSgeqrf cusolverDnSgetrf_bufferSize cublasSgetrsBatched cusolverDnDorgqr"
    found = [name for name in f"{reporting} {silent}".split() if Effect.reports_info in describe(name).effects]
    assert found == reporting.split()
    assert FUNCTIONS["cusolverDnDestroy"].family == "destroy"
