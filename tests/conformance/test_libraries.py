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
RECORDING = json.loads((HERE / "libraries.json").read_text())

REFUSED_ONLY_HERE = (
    r"cublasZgemv\w* (trans=7|\w+=-1|inc.=0)|cusolverDn.(getrf (\w+=-1|lda=1)|(sy|he)evjBatched batchsize=-1)"
)
"""The documentation calls these invalid. A GPU takes them, and then does nothing, fails later or faults."""
HAS_SCRATCH = r"cusolverDn.(potr[fs]Batched|gesvd[jp]|gesvd jobvt=79|(sy|he)evdx)"
"""A GPU also writes to the other triangle, to padding, or to an output that was not asked for."""
KNOWN_DIFFERENCES = {
    "cusolverDnZpotrfBatched (n=0|batchsize=(0|-1))": {"infoarray"},
    "cusolverDnXtrtri handle=0|cusolverDnXgesvdp m=-1": {"status", "d_info"},  # Another error.
    "cusolverDnXgesvdp n=-1": {"d_info"},
    "cublasGemmStridedBatchedEx type=3 ctype=10 .*": {"status", "c"},  # A GPU has no kernel for this shape.
    "fft_mistakes": {"null", "other_type"},  # A GPU takes a null input, and a plan of another type.
    "fft_work_area 8": {"without"},  # A GPU needs no work area for so little.
    "nccl_mistakes": {"group"},  # A single rank copies at once, though its group fails later.
}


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


def differences(probe, recorded, found):
    if "crashed" in recorded or re.fullmatch(REFUSED_ONLY_HERE, probe):
        return [] if found.get("status") else ["status"]
    outputs = {each for each in recorded | found if not each.endswith(" kept")}
    outputs -= {each for pattern, known in KNOWN_DIFFERENCES.items() if re.fullmatch(pattern, probe) for each in known}
    if recorded.get("status") or re.search(r" (m|n|nrhs|batchsize|lwork|workspace\w+)=0$", probe):
        # With nothing to compute, sizes mean nothing, and a GPU may leave `info` as it was.
        outputs -= {"size", "size_status"}
        recorded, found = (
            each | {name: each.get(name, [0])[0] for name in outputs if "info" in name} for each in (recorded, found)
        )
    elif re.match(HAS_SCRATCH, probe):
        outputs -= {"a", "u", "v"} - found.keys()
        for name in outputs & {"a", "aarray", "u", "v", "w"}:
            written = sorted(set(range(len(found[name]))) - set(found[f"{name} kept"]))
            recorded, found = (each | {name: [each[name][i] for i in written]} for each in (recorded, found))
    return [each for each in sorted(outputs) if not agree(probe, each, recorded.get(each), found.get(each))]


def test_each_probe_answers_as_recorded(answers):
    assert answers.keys() == RECORDING.keys(), "record the probes again on a GPU"
    wrong = [
        f"{probe}, {output}: recorded {recorded.get(output)}, but here {answers[probe].get(output)}"
        for probe, recorded in RECORDING.items()
        for output in differences(probe, recorded, answers[probe])
    ]
    assert not wrong, "\n".join(wrong)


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
