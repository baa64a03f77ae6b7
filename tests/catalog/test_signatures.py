"""The table of signatures, against NVIDIA's headers and the installed bindings."""

import json
import os
import subprocess
import sys
from importlib.metadata import distributions
from inspect import signature
from pathlib import Path

import pytest

from faultcuda._catalog import REDIRECTED, bindings, documented_errors, signatures
from faultcuda._errors import Unmodelled


@pytest.mark.parametrize(
    "libraries", [["driver", "runtime"], pytest.param(list(REDIRECTED), marks=pytest.mark.slow)], ids=["CUDA", "others"]
)
def test_the_tables_are_what_the_headers_give(tmp_path, libraries):
    pytest.importorskip("pycparser")
    from faultcuda._catalog.signatures.__main__ import DOWNLOADS

    if not DOWNLOADS.exists() or ("cublas" in libraries and not any(distributions(name="nvidia-cublas"))):
        pytest.skip("needs the headers, which `make test-slow` fetches")
    subprocess.run([sys.executable, "-m", signatures.__name__, "--into", tmp_path, *libraries], check=True)
    made, kept = (
        {path.name: path.read_text() for name in libraries for path in each.glob(f"{name}.*.json")}
        for each in (tmp_path, signatures.FOLDER)
    )
    assert len(made) >= len(libraries)
    assert [name for name in made | kept if made.get(name) != kept.get(name)] == [], "Run `make signatures`."


def test_every_binding_takes_the_inputs_that_the_table_lists():
    found = {name: len(signature(function).parameters) for name, function in bindings.functions().items()}
    assert len(found) > 750
    assert {name: len(bindings.prototype(name).inputs) for name in found} == found


def test_output_counts_are_what_the_bindings_return_when_a_call_fails(tmp_path):
    symbols = {bindings.prototype(name).symbol for name in bindings.functions() if not name.startswith("cuda")}
    refusals = "".join(f"int {each}(void) {{ return 999; }}\n" for each in symbols - {"cuGetProcAddress_v2"})
    finder = """#include <string.h>
        int cuGetProcAddress_v2(char *name, void **found) {
            *found = strcmp(name, "cuGetProcAddress") ? (void *)cuInit : (void *)cuGetProcAddress_v2;
            return *name ? 0 : 999;
        }"""
    (tmp_path / "driver.c").write_text(refusals + finder)
    subprocess.run(["cc", "-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1"], cwd=tmp_path, check=True)
    command = [sys.executable, Path(__file__).with_name("call_every_binding.py")]
    output = subprocess.check_output(command, env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})
    returned = json.loads(output)
    assert {name: bindings.output_count(name) for name in bindings.functions()} == returned


def test_a_function_has_the_form_of_each_major_version():
    old, new = (signatures.prototype("cuGraphGetEdges", major) for major in (12, 13))
    assert (old.symbol, [each.name for each in old.outputs]) == ("cuGraphGetEdges", ["from", "to", "numEdges"])
    assert (new.symbol, len(new.outputs)) == ("cuGraphGetEdges_v2", 4)
    assert [each.name for each in new.inputs] == ["hGraph", "numEdges"]


def test_documented_errors_include_those_of_the_standard_notes():
    asynchronous, initialization = {700}, {3, 35, 100}
    assert documented_errors("cudaStreamWaitEvent") == {1, 400} | asynchronous | initialization
    assert documented_errors("cuMemGetInfo") == {1, 3, 4, 201} | asynchronous
    assert 2 in documented_errors("cudaMalloc")
    assert 209 in documented_errors("cuModuleLoadData")
    assert 98 in documented_errors("cudaLaunchKernel")  # cuda-bindings does not have this function.
    assert documented_errors("cudaGetErrorString") == documented_errors("cuAbsent") == set()


def test_the_outputs_of_a_function_newer_than_the_table_are_not_guessed():
    with pytest.raises(Unmodelled, match="cuFromTheFuture is newer"):
        bindings.output_count("cuFromTheFuture")
