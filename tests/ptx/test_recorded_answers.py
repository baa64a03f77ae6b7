"""The interpreter gives, bit for bit, what an H200 gave."""

import json

import pytest
from ptx_cases import ANSWERS, corpus_source, digest, instruction_forms, instructions_digest, run_corpus
from ptx_runners import Interpreter, compile_cuda, needs_headers

from faultcuda._sim.ptx import loops, scheduler

RECORDED = json.loads(ANSWERS.read_text())
FORMS = dict(instruction_forms())


@pytest.mark.parametrize(("line", "forms"), FORMS.items(), ids=list(FORMS))
def test_instructions(load, line, forms):
    assert instructions_digest(load, forms) == RECORDED["instructions"][line]


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("applications", "-arch=compute_90"),
        ("applications", "-G"),
        ("language", "-lineinfo"),
        ("language", "-G"),
        ("cooperation", "-arch=compute_80"),
        ("cooperation", "-G"),
        pytest.param("libraries", "-arch=compute_90", marks=needs_headers),
        pytest.param("cub", "-arch=compute_90", marks=needs_headers),
    ],
)
def test_corpus(load, name, option):
    outputs = run_corpus(load(compile_cuda(corpus_source(name), "--device-int128", option)), name)
    assert {kernel: digest(output) for kernel, output in outputs.items()} == RECORDED["corpus"][name]


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("applications", "-arch=compute_90"),
        ("language", "-lineinfo"),
        ("cooperation", "-G"),
        pytest.param("libraries", "-arch=compute_90", marks=needs_headers),
    ],
)
def test_corpus_with_no_loop_in_c_and_every_temporary_freed(monkeypatch, name, option):
    """Otherwise, the first needs an install without a compiler, and the second a launch larger than most of these."""
    monkeypatch.setattr(loops, "transfer", lambda *arguments: False)
    monkeypatch.setattr(loops, "multiply_add", lambda *arguments: False)
    monkeypatch.setattr(scheduler, "_FREEING_THREADS", 1)
    test_corpus(Interpreter, name, option)
