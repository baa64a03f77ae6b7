"""Naming the addresses of real binaries."""

import re
import subprocess

import pytest
from children import run_python

from faultcuda._intercept.native.symbols import SourceLine, look_up

SOURCE = """
extern "C" int outside(int);
namespace pool {
inline __attribute__((always_inline)) int take(int n) { return outside(n) + 1; }
int grow(int n) { return take(n) * 2; }
}
"""


def build(folder, *flags, source=SOURCE, name="pool.cpp"):
    """Return a library, and an address inside its call to `outside`."""
    (folder / name).write_text(source)
    library = str(folder / "pool.so")
    subprocess.run(["c++", "-O1", "-shared", "-fPIC", *flags, name, "-o", library], cwd=folder, check=True)
    listing = subprocess.check_output(["objdump", "-d", library], text=True)
    return library, int(re.findall(r"(?m)^ *(\w+):.*<outside@plt>$", listing)[-1], 16)


@pytest.mark.parametrize("flags", ["-g", "-gdwarf-4", "-g -gz"])
def test_debug_information_gives_each_inlined_call_its_line(tmp_path, flags):
    library, address = build(tmp_path, *flags.split())
    source = str(tmp_path / "pool.cpp")
    expected = [SourceLine("pool::take(int)", source, 4), SourceLine("pool::grow(int)", source, 5)]
    assert look_up(library, [address])[address] == expected


@pytest.mark.parametrize("flags", [[], ["-s"]], ids=["full table", "dynamic table"])
def test_without_it_a_symbol_gives_the_function(tmp_path, flags):
    library, address = build(tmp_path, *flags)
    assert look_up(library, [address])[address] == [SourceLine("pool::grow(int)")]


def test_a_table_as_large_as_a_frameworks_gives_the_same(tmp_path):
    function = r"f\\@: ret; .type f\\@, %function; .size f\\@, 1"
    filler = f'asm(".macro one; {function}; .endm; .text; .rept 100000; one; .endr");'
    library, address = build(tmp_path, source=filler + SOURCE)
    assert subprocess.check_output(["nm", library]).count(b"\n") > 100_000
    assert look_up(library, [address])[address] == [SourceLine("pool::grow(int)")]


def test_an_address_with_no_symbol_is_not_given_to_a_neighbour(tmp_path):
    source = f"int before() {{ return 1; }}\n#pragma GCC visibility push(hidden)\n{SOURCE}"
    declared = 'extern "C" __attribute__((visibility("default"))) int outside(int);\n'
    library, address = build(tmp_path, "-s", source=declared + source)
    assert look_up(library, [address])[address] == [SourceLine(hex(address))]


def test_a_line_is_in_the_users_file_and_not_in_nvccs_temporary(tmp_path):
    source = '#line 1 "kernel.cu"\nextern "C" int outside(int);\nint grow(int n) { return outside(n) + 1; }'
    library, address = build(tmp_path, "-gdwarf-5", source=source, name="kernel.cudafe1.cpp")
    assert look_up(library, [address])[address] == [SourceLine("grow(int)", str(tmp_path / "kernel.cu"), 2)]


@pytest.mark.parametrize("kept", [0, 3, 64, 5000, -100])
def test_a_truncated_binary_gives_plain_addresses(tmp_path, kept):
    _, address = build(tmp_path)
    (cut := tmp_path / "cut.so").write_bytes((tmp_path / "pool.so").read_bytes()[:kept])
    assert look_up(str(cut), [address]) == {address: [SourceLine(hex(address))]}


def test_a_binary_that_is_gone_gives_plain_addresses(tmp_path):
    assert look_up(str(tmp_path / "gone.so"), [16]) == {16: [SourceLine("0x10")]}


def test_starting_does_not_import_pyelftools(tmp_path):
    script = (
        "import sys, faultcuda._cli, faultcuda._runners.pytest, faultcuda._sim\nsys.exit('elftools' in sys.modules)"
    )
    run_python(tmp_path, "sim", "-c", script).clean_stdout()
