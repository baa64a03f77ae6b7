"""Which frames a place selects."""

import pytest

from faultcuda._faults.places import read_place
from faultcuda._records import Frame


@pytest.mark.parametrize(
    ("place", "matches"),
    [
        *((place, True) for place in ["pool.py:42", "gpu/pool.py", "gpu.pool:grow", "Pool.grow", "grow", "gpu.pool"]),
        *((place, False) for place in ["pool.py:4", "ool.py:42", "cpu/pool.py", "gpu.pool:row", "row", "ool:grow"]),
    ],
)
def test_places(place, matches):
    assert read_place(place).holds(Frame("/src/gpu/pool.py", 42, "Pool.grow", "gpu.pool")) is matches


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("make", "std::vector<int, std::allocator<int> > make<int>(int)"),
        ("grow", "Pool<void (*)(int)>::grow(int)"),
        ("Pool::name", "Pool::name[abi:cxx11]() const"),
        ("fill", "(anonymous namespace)::fill(int)::{lambda()#1}::operator()() const"),
        ("Counter.inc", "Counter.inc"),
    ],
)
def test_a_function_is_selected_by_its_plain_name(text, function):
    frame = Frame("/src/pool.cpp", 3, function)
    assert (read_place(text).holds(frame), read_place(f"{text}_more").holds(frame)) == (True, False)


@pytest.mark.parametrize("name", ["pool.py", "pool.pyx", "pool.hh", "pool.hxx", "libpool.so.1"])
def test_a_file_is_selected_by_its_name(name):
    place = read_place(name)
    assert (place.holds(Frame(f"/src/{name}", 3, "f")), place.holds(Frame("/src/other.cu", 3, "f"))) == (True, False)
