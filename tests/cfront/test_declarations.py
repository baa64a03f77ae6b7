"""What the C front end believes about CUDA's functions and structs."""

import ctypes
import inspect
import re
import subprocess
from pathlib import Path

import pytest
from children import run_faultcuda

from faultcuda._catalog import bindings
from faultcuda._errors import Unmodelled
from faultcuda._sim.c.c_only_api import ONLY_IN_C
from faultcuda._sim.c.c_types import c_type, is_struct
from faultcuda._sim.c.functions import c_function
from faultcuda._sim.c.revisions import declaration_of, symbol_for
from faultcuda._sim.table import MODELLED

NEWEST = 99000


def modelled():
    names = MODELLED.keys() & bindings.functions().keys() - ONLY_IN_C.keys()
    return [
        c_function(name if name.startswith("cuda") else symbol_for(name, bindings.modules()[1].CUDA_VERSION))
        for name in sorted(names)
    ]


def test_each_function_has_the_inputs_and_outputs_that_its_implementation_expects():
    functions = modelled()
    assert len(functions) > 450
    for function in functions:
        inspect.signature(function.function.implementation).bind("call", *function.inputs)
        counts = (
            len(inspect.signature(bindings.functions()[function.name]).parameters),
            bindings.output_count(function.name),
        )
        assert (len(function.inputs), len(function.outputs)) == counts, function.name


def test_every_argument_is_among_the_words_that_the_bridge_sends():
    for function in modelled():
        by_value = [c_type(each.base, function.major) for each in function.parameters if not each.stars]
        assert not {ctypes.c_float, ctypes.c_double} & set(by_value), function.name
        pointers = len(function.parameters) - len(by_value)
        assert pointers + sum(-(-ctypes.sizeof(kind) // 8) for kind in by_value) <= 16, function.name


def test_no_output_has_an_unknown_type():
    for function in modelled():
        untyped = [each.name for each in function.outputs if (each.base, each.stars) == ("void", 1)]
        assert untyped in ([], [function._attribute_parameter]), function.name


def crossing_structs():
    """By name, those that a modelled function takes, and those that their fields point to."""
    found = {}
    pending = [each.base for function in (*modelled(), *map(c_function, ONLY_IN_C)) for each in function.parameters]
    while pending:
        if (name := pending.pop()) not in found and is_struct(kind := c_type(name, 13)):
            found[name] = kind
            pending += [member.target for _, _, member in members(kind) if hasattr(member, "target")]
    return found


def members(kind, path="", start=0):
    """The path, the offset and the type of each field, at any depth."""
    for name, member in kind._fields_:
        offset = start + getattr(kind, name).offset
        is_unnamed = name in kind._anonymous_
        if not is_unnamed:
            yield path + name, offset, member
        if is_struct(member):
            yield from members(member, path if is_unnamed else f"{path}{name}.", offset)


def test_struct_layouts_are_those_of_nvidias_headers(toolkit, tmp_path):
    """The headers may be older than the table, and so lack some structs and fields."""
    words = set(
        re.findall(
            r"\w+",
            "".join(
                (toolkit.include / each).read_text()
                for each in ("cuda.h", "driver_types.h", "texture_types.h", "vector_types.h")
            ),
        )
    )
    structs = {name: kind for name, kind in crossing_structs().items() if name in words}
    expected, lines = {}, []
    for name, kind in structs.items():
        expected[name] = 0, ctypes.sizeof(kind)
        lines.append(f'printf("{name} 0 %zu\\n", sizeof({name}));')
        for path, offset, member in members(kind):
            if not is_struct(member) and not re.search(r"\b(reserved\d*|unused)$", path):
                expected[f"{name}.{path}"] = offset, ctypes.sizeof(member)
                lines.append(f"FIELD({name}, {path})")
    (tmp_path / "layouts.cpp").write_text(
        Path(__file__).with_name("programs").joinpath("layouts.h").read_text()
        + "int main() {\n"
        + "\n".join(lines)
        + "\n}\n"
    )
    subprocess.run(["c++", "-std=c++20", "-w", f"-I{toolkit.include}", "layouts.cpp"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=True).stdout
    found = {name: (int(offset), int(size)) for name, offset, size in map(str.split, printed.splitlines())}
    assert {
        "cudaDeviceProp.maxGridSize",
        "CUgraphNodeParams.kernel.func",
        "CUlaunchAttribute.value.priority",
    } < found.keys()
    assert len(found) > 0.8 * len(expected)
    assert [(name, expected[name], layout) for name, layout in found.items() if expected[name] != layout] == []


@pytest.mark.parametrize(
    ("name", "version", "symbol"),
    [
        ("cuMemAlloc", 3020, "cuMemAlloc"),
        ("cuCtxSynchronize", 2000, "cuCtxSynchronize"),
        ("cuCtxCreate", NEWEST, "cuCtxCreate_v4"),
        ("cuAbsent", NEWEST, None),
    ],
)
def test_the_version_that_is_asked_for_selects_the_form(name, version, symbol):
    assert symbol_for(name, version) == symbol


def test_a_form_of_cuda_12_is_read_as_cuda_12_declares_it_and_any_other_is_refused(toolkit):
    assert declaration_of("cuMemAdvise_v2") == ("cuMemAdvise", 13)
    assert declaration_of("cuMemAdvise") == ("cuMemAdvise", 12)
    with pytest.raises(Unmodelled, match="this old form of cuCtxCreate"):
        declaration_of("cuCtxCreate")


def test_the_driver_s_forms_of_cuda_12_work(tmp_path):
    script = """if True:
        from ctypes import *
        cu, context, managed, advice = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_int()
        size, PREFERRED, SET_PREFERRED, HOST = c_size_t(4096), 2, 3, -1
        assert not (cu.cuInit(0) or cu.cuCtxCreate_v2(byref(context), 0, 0))
        assert not cu.cuMemAllocManaged(byref(managed), size, 1)
        assert not cu.cuMemAdvise(managed, size, SET_PREFERRED, HOST)
        assert not cu.cuMemRangeGetAttribute(byref(advice), c_size_t(4), PREFERRED, managed, size)
        print(advice.value, *(cu.cuMemPrefetchAsync(managed, size, device, None) for device in (0, 9)))
    """
    done = run_faultcuda(tmp_path, "sim", "run", "--", "python", "-c", script)
    assert done.stdout == "-1 0 101\n", done.stderr
