"""Queries count where the program makes them, and not where the runtime makes them for itself."""

from pathlib import Path

import pytest


@pytest.fixture
def program(cc, tmp_path):
    def program(*flags):
        cc("-O0", *flags, Path(__file__).with_name("static_runtime.c"), "-o", "program")
        return [tmp_path / "program"]

    return program


def reached(outcome):
    return [(each.call.function, each.count) for each in outcome.run.reached]


def test_a_sweep_sees_the_program_s_queries_and_can_fail_each(command, program):
    outcome = command(built := program(), whole_stacks=True)
    assert reached(outcome) == [("cuCtxGetDevice", 1), ("cuDeviceGetName", 1)]
    specs = [f"{each.call.function}=unknown,stack={each.call.stack_id}" for each in outcome.run.reached]
    assert [command(built, spec).statuses for spec in specs] == [[999, 0], [0, 999]]


@pytest.mark.parametrize(
    ("spec", "statuses", "fired"),
    [("cudaGetDevice=unknown", [999, 0], 1), ("cuCtxGetDevice=unknown", [0, 0], 1), ("any=unknown", [0, 0], 0)],
)
def test_only_the_driver_s_name_reaches_the_runtime_s_own_query(command, program, spec, statuses, fired):
    outcome = command(program(), spec)
    assert (outcome.statuses, len(outcome.run.fired)) == (statuses, fired)


def test_without_symbols_a_runtime_s_queries_cannot_be_told_apart_and_stay_hidden(command, program):
    assert reached(command(program("-s"), whole_stacks=True)) == []


def test_a_binary_with_no_runtime_needs_no_symbols(command, program):
    built = program("-s", "-DcuGetExportTable=cuInit")
    assert [name for name, _ in reached(command(built))] == ["cuInit", "cuCtxGetDevice", "cuDeviceGetName"]
    assert command(built, "any=unknown,nth=4").statuses == [0, 999]
