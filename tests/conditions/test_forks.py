"""Every process of a run is followed, and CUDA refuses the calls of a child that was forked after it had started."""

import sys

import pytest
from children import errors, replay, run_pytest

BUGS = {
    "test_raises": ("crash", {"staged"}),
    "test_raises_into_finally": ("crash", {"staged"}),
    "test_aborts": ("crash", {"tested", "aborted"}),
    "test_asserts_too_little": ("crash", {"tested", "aborted"}),
    "test_destructor": ("destructor-raised", {"freed"}),
}
CORRECT = ["test_handles", "test_fails_for_another_reason", "test_death_test", "[term]", "[kill]", "test_execs"]


@pytest.fixture(scope="module")
def forks(build_host_code):
    return build_host_code("forks", "forks.cu")


@pytest.fixture(scope="module")
def swept(folder, device):
    return run_pytest(folder, device, "--faultcuda-sweep", "--faultcuda-max-trials=1", "loaders.py", "-k", "not ext")


@pytest.mark.parametrize("name", BUGS)
def test_a_python_child_that_gives_up_on_a_refused_call(swept, blamed, name):
    [finding] = errors(swept.test(name))
    kind, lines = BUGS[name]
    assert (finding["kind"], finding["fault"]) == (kind, "")
    assert lines <= blamed(finding)
    assert "CUDA had started before the fork" in finding["evidence"]


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_python_child(swept, name):
    test = swept.test(name)
    assert (test["trials"], test["findings"]) == (1, [])


def test_a_failure_that_the_test_asserts_is_a_warning(swept):
    [finding] = [each for each in swept.test("test_is_meant_to_fail")["findings"] if not each["fault"]]
    assert (finding["kind"], finding["severity"]) == ("crash", "warning")


def test_a_worker_that_has_started_cuda_is_not_held_against_an_early_fork(gpu, folder):
    done = run_pytest(folder, "gpu", "--faultcuda-sweep", "--faultcuda-max-trials=1", "early_fork.py", **gpu)
    assert [each for each in done.report["findings"] if "forked child" in each["message"]] == []
    assert done.test("starts_cuda")["trials"]


def test_the_finding_replays(swept, folder, device):
    done = replay(folder, device, errors(swept.test("test_aborts"))[0])
    assert done.status == 1
    assert "a forked child died of SIGABRT" in done.stdout


def test_a_child_that_an_extension_forks(build_host_code, folder, device):
    library = build_host_code("forks.so", "forks.cu")
    arguments = "--faultcuda-sweep", "--faultcuda-max-trials=1", "loaders.py::test_extension"
    done = run_pytest(folder, device, *arguments, FORKS_LIBRARY=str(library))
    [finding] = errors(done)
    assert "a forked child died of SIGABRT" in finding["message"]


@pytest.mark.parametrize(("way", "kinds"), [("strict", {"destructor-raised"}), ("lenient", set())])
def test_a_python_child_drops_what_it_inherited_as_it_exits(cli, programs, way, kinds):
    done = cli("run", sys.executable, programs / "loaders.py", way)
    assert done.only_kinds() == kinds


def test_a_cpp_child_that_gives_up_on_a_refused_call(cli, forks, blamed, device):
    done = cli("sweep", forks, "refused", options=["--max-trials=1"])
    [finding] = errors(done)
    assert (done.status, finding["kind"]) == (1, "crash")
    assert "CUDA had started before the fork" in finding["evidence"]
    # NVIDIA's runtime may refuse the call without asking the driver.
    assert device == "gpu" or "staged" in blamed(finding)


def test_correct_cpp_children(cli, forks):
    done = cli("sweep", forks, "correct")
    assert (done.status, errors(done)) == (0, [])


def test_a_cpp_child_that_was_forked_early_has_cuda_and_its_faults(cli, forks):
    assert cli("run", forks, "before_cuda").report["findings"] == []
    done = cli("run", forks, "before_cuda", options=["--inject=malloc=oom"])
    [finding] = errors(done)
    assert (finding["kind"], finding["evidence"]) == ("crash", "the call was failed in that process")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_python_child_that_was_started_early_gets_the_faults(cli, programs, method):
    command = sys.executable, programs / "early_fork.py", method
    done = cli("run", *command, options=["--inject=malloc=oom"])
    [finding] = errors(done)
    assert "died of SIGABRT" in finding["message"]
