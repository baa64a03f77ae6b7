"""The command line's own messages."""

import sys
from importlib import import_module

import pytest

from faultcuda._cli import doctor, main, self_tests
from faultcuda._runners.devices import Gpu


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "required"),
        ("swep -- true", "Did you mean sweep?"),
        ("run", "there is no command to run"),
        ("run --injct=malloc=oom -- true", "Did you mean --inject"),
        ("run --inject maloc=oom -- true", "Did you mean malloc"),
        ("run --device=cpu -- true", "expected auto, gpu or sim"),
        ("sweep --timeout=0 -- true", "a number of seconds above 0"),
        ("sweep --fail-under=101 -- true", "a percentage from 0 to 100"),
        ("sweep --write-baseline -- true", "add baseline=PATH"),
        ("run -- ./no-such-program", "cannot run './no-such-program'"),
    ],
)
def test_a_usage_error_is_one_line_and_status_2(words, message, capsys):
    assert main(words.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_doctor_tries_a_fault(capsys, device):
    assert main(["doctor"]) == 0
    lines = capsys.readouterr().out.splitlines()
    tried = [line.split()[1] for line in lines if line.startswith("ok") and "failure fired" in line]
    assert tried[0] == "simulator"
    assert device == "sim" or tried[1] == "Python"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("from faultcuda._sim.ptx import module; module._ITEM = re.compile('never')", "could not load"),
        ("from faultcuda import raii; raii.launch = lambda *arguments: None", "a kernel gave the wrong result"),
    ],
)
def test_doctor_notices_a_device_that_runs_no_kernel(monkeypatch, capsys, damage, cause):
    monkeypatch.setattr(self_tests, "DEVICE", f"import re; {damage}\n{self_tests.DEVICE}")
    assert main(["doctor"]) == 1
    [line] = [line for line in capsys.readouterr().out.splitlines() if line.split()[1] == "simulator"]
    assert line.startswith("problem")
    assert cause in line


def test_doctor_notices_a_shim_a_plugin_and_a_tool_that_are_there_and_do_not_work(monkeypatch, capsys):
    damages = {
        "NATIVE_SHIM": "import contextlib, faultcuda; faultcuda.inject = lambda **_: contextlib.nullcontext()",
        "PYTEST": "from faultcuda._runners.pytest import forks; forks.Forks.finish = None",
        "CUOBJDUMP": "from faultcuda._sim.model import cuobjdump; cuobjdump.find_program = lambda: 'false'",
    }
    for name, damage in damages.items():
        monkeypatch.setattr(self_tests, name, f"{damage}\n{getattr(self_tests, name)}")
    assert main(["doctor"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("problem")] == ["native", "pytest", "cuobjdump"]


@pytest.mark.parametrize(("behind", "state"), [(0, "ok"), (1, "note")])
def test_doctor_notices_an_nvrtc_that_is_newer_than_the_driver(monkeypatch, capsys, behind, state):
    major, minor = import_module("cuda.bindings.nvrtc").nvrtcVersion()[1:]
    monkeypatch.setattr("faultcuda._runners.devices.find_gpu", lambda: Gpu("A GPU", (major - behind, minor)))
    monkeypatch.setattr(doctor, "_try", lambda program, device, part, *_: doctor.Diagnosis(doctor.State.OK, part, ""))
    main(["doctor"])
    [line] = [line for line in capsys.readouterr().out.splitlines() if line.split()[1] == "NVRTC"]
    assert (line.split()[0], "newer than the driver" in line) == (state, bool(behind))


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ("main(['doctor'])", 1),
        ("main(['run', '--', 'true'])", 2),
        ("pytest.main(['-p', 'faultcuda'])", pytest.ExitCode.USAGE_ERROR),
        ("pytest.main(['-p', 'faultcuda._entry'])", 0),
    ],
)
def test_off_linux_it_does_no_harm_and_says_what_it_needs(pytester, call, status):
    pytester.makepyfile("from faultcuda import inject\ndef test_plain(): ...")
    elsewhere = "import sys, pytest; sys.platform = 'darwin'; sys.modules.update(cuda=None, resource=None, ctypes=None)"
    result = pytester.run(sys.executable, "-c", f"{elsewhere}; from faultcuda._cli import main; sys.exit({call})")
    assert (result.ret, "need Linux" in str(result.outlines + result.errlines)) == (status, status != 0)
