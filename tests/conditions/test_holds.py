"""On a GPU, streams=late holds a stream back with a host function."""

import pytest
from children import errors, run_faultcuda, run_pytest

LATE = "--inject=streams=late"


@pytest.fixture(scope="module")
def held(toolkit, programs):
    return toolkit.build("held", "-g", "-arch=sm_90", programs / "held.cu")


@pytest.mark.parametrize(("scenario", "lines"), [("poll", {"uploaded"}), ("overtake", {"filled", "downloaded"})])
def test_a_cpp_program_that_does_not_wait(gpu, held, folder, blamed, scenario, lines):
    done = run_faultcuda(folder, "gpu", "run", LATE, "--timeout=10", "--", held, scenario, **gpu)
    [finding] = errors(done, kind="fragile")
    assert (done.report["device"], blamed(finding)) == ("gpu", lines)
    assert "exited with status 1" in finding["details"]


def test_a_cpp_program_that_waits(gpu, held, folder):
    done = run_faultcuda(folder, "gpu", "run", LATE, "--", held, "all", "correct", **gpu)
    assert (done.status, done.report["findings"]) == (0, [])


def test_python(gpu, folder, blamed):
    done = run_pytest(folder, "gpu", "held.py", **gpu)
    assert {each["test"]: blamed(each) for each in errors(done, kind="fragile")} == {
        "held.py::test_refill[False]": {"uploaded", "finished"},
        "held.py::test_read[False]": {"downloaded", "read"},
    }
    assert "2 failed, 4 passed" in done.stdout


def test_python_with_no_native_shim(gpu, folder):
    (folder / "early.py").write_text("import ctypes\nctypes.CDLL('libcuda.so.1')\n")
    done = run_pytest(folder, "gpu", "held.py", **gpu | {"PYTEST_ADDOPTS": "-p early"})
    assert "CUDA was loaded before faultcuda" in done.stdout
    assert [each["test"] for each in errors(done, kind="fragile")] == [
        "held.py::test_refill[False]",
        "held.py::test_read[False]",
    ]
    assert "2 failed, 4 passed" in done.stdout


@pytest.mark.sim
@pytest.mark.parametrize(("scenario", "lines"), [("poll", [{"uploaded"}]), ("all correct", [])])
def test_a_race_is_named_though_it_has_failed_a_run_by_itself(gpu, held, tmp_path, blamed, scenario, lines):
    (tmp_path / "runs").touch()
    passes_once = f'echo >> runs; {held} {scenario} && test "$(wc -l < runs)" = 1'
    done = run_faultcuda(tmp_path, "gpu", "sweep", "--", "sh", "-c", passes_once, **gpu)
    assert "it passes only once" in done.stderr
    assert (done.status, [blamed(each) for each in errors(done, kind="fragile")]) == (1, lines)
