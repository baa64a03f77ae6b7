"""The one reader of faults."""

import pytest
from cuda.bindings import driver, runtime
from hypothesis import given
from hypothesis import strategies as st
from seeds import seeded

from faultcuda import FaultcudaError, inject
from faultcuda._catalog import FAMILIES, bindings
from faultcuda._faults import kernel_matches, parse_spec

names = st.text("abc_*<>,\\: 1é", min_size=1).map(str.strip).filter(bool)
faults = st.tuples(
    st.sampled_from([*FAMILIES, "exit", "cuMemMap", "cudaGetDevice"]),
    st.sampled_from(sorted(bindings.error_numbers())),
    st.fixed_dictionaries(
        {},
        optional={
            "at": st.sampled_from(["pool.py:42", "a/b c,d.cu:7", "pkg.mod:Pool.grow", "ns::f", "libx.so.1"]),
            "kernel": names,
            "thread": names,
            "min_size": st.integers(0, 2**60),
            "nth": st.integers(1, 10**15),
            "times": st.integers(1, 99) | st.sampled_from(["always", "onward"]),
            "memory_limit": st.integers(0, 2**60),
        },
    ),
)


def only(text):
    [fault] = parse_spec(text).faults
    return fault


@seeded(max_examples=150)
@given(faults)
def test_a_fault_survives_being_written_as_a_spec(words):
    calls, error, selectors = words
    for fault in inject(**{calls: error}, **selectors).spec.faults:
        assert only(str(fault)) == fault


@seeded(max_examples=150)
@given(
    st.lists(st.sampled_from([*"=,:\\<> \"'\n0-", "malloc", "oom", "nth", "at", "x.py", "isolate", "²"])).map("".join)
)
def test_any_text_is_read_or_refused_in_words(text):
    try:
        spec = parse_spec(text)
    except FaultcudaError as error:
        spec = None
        assert str(error).rstrip()[-1] in ".?2"  # noqa: PT017
    assert spec is None or spec.faults or spec.isolate


@pytest.mark.parametrize(
    "text",
    [
        " MALLOC = Oom ,  NTH=3 , At = pool.py : 42 ,\r\n",
        "\ufeffat='pool.py:42',nth=+3,malloc=\"CUDA_ERROR_OUT_OF_MEMORY\"",
        "malloc=cudaerrormemoryallocation,nth=3,at=pool.py:42,times=1,min-size=0",
    ],
)
def test_a_spec_as_people_type_it(text):
    assert only(text) == only("malloc=oom,nth=3,at=pool.py:42")


@pytest.mark.parametrize(
    "error",
    [2, "2", "out of memory", runtime.cudaError_t.cudaErrorMemoryAllocation, driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY],
)
def test_each_spelling_of_an_error(error):
    assert str(inject(malloc=error).spec.faults[0]) == "malloc=oom"


def test_every_error_has_a_word_in_both_apis():
    for name in bindings.error_numbers():
        error = only(f"any={name}").error
        assert runtime.cudaError_t(error.runtime) and driver.CUresult(error.driver)  # noqa: PT018


@pytest.mark.parametrize(
    ("size", "count"), [("64MiB", 64 << 20), ("64 m", 64 << 20), ("1.5GB", 1_500_000_000), ("4_096", 4096), ("2 B", 2)]
)
def test_sizes(size, count):
    assert only(f"memory_limit={size}").memory_limit == count


def test_defaults_that_depend_on_the_fault():
    assert [only(text).times for text in ("malloc=oom", "destroy=unloading", "memory_limit=1")] == [1, *["always"] * 2]
    assert [parse_spec(text).isolate for text in ("copy=oom", "exit=unloading", "init=no_device")] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("malloc=success", "means success"),
        ("malloc=12345", "not a CUDA error"),
        ("malloc=cudaErrorMemoryAlocation", "Did you mean cudaErrorMemoryAllocation"),
        ("cudaMaloc=oom", "Did you mean cudaMalloc"),
        ("malloc=oom,malloc=unknown", "given twice"),
        ("nth=2", "names no calls"),
        ("malloc=oom,nth=-1", "counting from 1"),
        ("malloc=oom,nth=1.5", "whole number"),
        ("malloc=oom,times=0", "'always'"),
        ("malloc=oom,at=pool.py:0", "counted from 1"),
        ("malloc=oom,at=42", "expected file.py:42"),
        ("memory_limit=lots", "expected a size"),
        ("malloc=oom,kernel=" + "x" * 5000, "at most 4096 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(FaultcudaError, match=message):
        parse_spec(text)


@pytest.mark.parametrize(
    ("glob", "matches"),
    [("gather*", True), ("gather", True), ("ops::gather<float, 2>", True), ("*float*", True), ("gath", False)],
)
def test_kernels(glob, matches):
    assert kernel_matches("void ops::gather<float, 2>(float*)", only(f"launch=oom,kernel={glob}").kernel) is matches
