"""The next trial is forked while the present one runs."""

import os

import pytest

pytestmark = [pytest.mark.sim, pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")]

# A shell writes the log, so that it is not undone.
LEAKS = """
    from faultcuda._isolation import descendants

    STATE = []

    def siblings():
        return set(descendants(os.getppid())) - {os.getpid()}

    def test_it():
        STATE.append(os.getpid())
        assert set(STATE) == {os.getpid()}, "it sees what another trial did"
        try:
            first, second = check(rt.cudaMalloc(8)), check(rt.cudaMalloc(8))
        except CudaError:
            time.sleep(0.3)
            os.system(f"echo {os.getpid()} {' '.join(map(str, siblings()))} >> $LOG")
            for pid in siblings() if os.environ.get("KILLS") else ():
                os.kill(pid, 9)
            raise
        rt.cudaFree(first), rt.cudaFree(second)
"""


def sweep(project, log, *options, **variables):
    """The report, and whether any trial's process was there during an earlier one."""
    child = project.write(test_it=LEAKS).sweep(*options, LOG=str(log), **variables)
    assert [each["kind"] for each in child.report["findings"]] == ["leak"], child.stdout
    trials = [line.split() for line in log.read_text().splitlines()]
    return child.report, any(
        later[0] in earlier[1:] for index, earlier in enumerate(trials) for later in trials[index:]
    )


def test_a_spare_becomes_the_next_trial_and_its_death_changes_nothing(project, tmp_path):
    usual, had_spares = sweep(project, tmp_path / "usual")
    killing, kept_spares = sweep(project, tmp_path / "killing", KILLS="1")
    assert (had_spares, kept_spares) == (True, False)
    assert (killing["findings"], killing["coverage"]) == (usual["findings"], usual["coverage"])


def test_there_is_none_under_xdist_whose_workers_have_the_cores(project, tmp_path):
    assert not sweep(project, tmp_path / "log", "-p", "xdist", "-n1")[1]
