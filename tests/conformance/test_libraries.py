"""The simulator's libraries answer the probes as NVIDIA's did: see library_probes/__main__.py."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from children import run_faultcuda

from faultcuda._catalog import REDIRECTED, describe, unversioned
from faultcuda._catalog.functions import failable_symbols
from faultcuda._errors import Unmodelled
from faultcuda._sim.libraries import prepare

HERE = Path(__file__).parent
if not (HERE / "libraries.json").exists():
    pytest.skip("needs a recording from a GPU", allow_module_level=True)
RECORDING = json.loads((HERE / "libraries.json").read_text())


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    done = run_faultcuda(folder, "sim", "run", "--", "python", HERE / "library_probes", "answers.json")
    assert (folder / "answers.json").exists(), done.stderr
    return json.loads((folder / "answers.json").read_text())


def tolerance(probe, output):
    if output == "moments":
        return 0.01
    if re.search(r"cublas(H|TS)|type=(2|14)|computetype=77|^lt_matmul (2|\d 3)", probe):
        return 0.02  # Half precision, TF32, or an approximate GELU.
    return 1e-7 if re.match(r"(cublas|cusolverDn)I?[DZdz]|fft\w* [DZ]", probe) else 1e-4


def agree(probe, output, recorded, found):
    if output == "size":  # What is enough for a GPU must be enough for the simulator.
        return found is not None and (found <= recorded or probe.startswith("fft"))
    if isinstance(recorded, list) and isinstance(found, list) and any(isinstance(each, float) for each in recorded):
        close = tolerance(probe, output)
        return len(found) == len(recorded) and np.allclose(*np.array([recorded, found], float), close, close, True)
    return recorded == found


def test_each_probe_answers_as_recorded(answers):
    assert answers.keys() == RECORDING.keys(), "record the probes again on a GPU"
    differences = [
        f"{probe}, {output}: recorded {recorded.get(output)}, but here {answers[probe].get(output)}"
        for probe, recorded in RECORDING.items()
        for output in sorted(recorded | answers[probe])
        if not agree(probe, output, recorded.get(output), answers[probe].get(output))
    ]
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize("library", ["cublas", "cusolver"])
def test_every_dense_routine_that_computes_has_a_probe(library):
    def computes(symbol):
        try:
            prepare(REDIRECTED[library], symbol)
        except Unmodelled:
            return False
        return not (describe(unversioned(symbol)).family or re.search("[GS]et[A-Z]|_bufferSize|Lt", symbol))

    modelled = set(map(unversioned, filter(computes, failable_symbols(REDIRECTED[library]))))
    assert len(modelled) > 70
    assert modelled - {probe.split()[0] for probe, answer in RECORDING.items() if answer.get("status") == 0} == set()
