"""Tests that use faultcuda.hpp are judged one by one."""

import pytest

pytestmark = pytest.mark.slow

FOUND = {"OddScope.NeverFires": {"not-fired"}, "OddScope.Leaks": {"leak"}}


def test_a_fault_must_fire_in_the_test_that_armed_it_unless_its_scope_is_wider(googletest, cli):
    assert cli("run", googletest, "--gtest_filter=OddScope*").flawed() == FOUND


def test_a_sweep_judges_them_and_adds_no_faults(googletest, cli):
    done = cli("sweep", googletest, "--gtest_filter=OddScope.*")
    assert (done.flawed(), done.report["failures"]) == (FOUND, ["2 findings in 2 tests."])
    fires = done.test("OddScope.Fires")
    assert (fires["trials"], fires["notes"]) == (0, ["not swept: it injects faults of its own"])
