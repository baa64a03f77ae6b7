"""How the plugin is turned on, what it costs while it is off, and what it says of bad input."""

import sys

import pytest

MARKED = """
import pytest
from faultcuda import inject

def allocate():
    from cuda.bindings import runtime
    return int(runtime.cudaMalloc(8)[0])

@inject(malloc="oom")
def test_decorated():
    assert allocate() == 2
"""
EVERY_FORM = f"""{MARKED}
@pytest.mark.inject(malloc="oom")
def test_marked(): ...

def test_block():
    with inject(malloc="oom"): ...

def test_fixture(faultcuda): ...

@__import__("faultcuda").sweep
def test_swept(): ...

def test_plain(): ...
"""
ENTRY = ["-p", "faultcuda._entry"]


@pytest.fixture(scope="module")
def device():
    """Nothing here depends on the device, and the simulator starts sooner."""
    return "sim"


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({}, ["-p", "faultcuda"]),
        ({"conftest.py": "pytest_plugins = ['faultcuda']"}, []),
        ({}, [*ENTRY, "--faultcuda-strict"]),
        ({"pytest.ini": "[pytest]\r\nfaultcuda =  True \r\n"}, ENTRY),
        ({"pyproject.toml": "[tool.pytest.ini_options]\nfaultcuda_timeout = 30\nfaultcuda_strict = true"}, ENTRY),
        pytest.param(
            {"pyproject.toml": "[tool.pytest]\nfaultcuda_timeout = 30\nfaultcuda_report = 'r.json'"},
            ENTRY,
            marks=pytest.mark.skipif(pytest.version_tuple < (9,), reason="new in pytest 9"),
        ),
    ],
    ids=["-p", "pytest_plugins", "flag", "ini", "toml", "typed-toml"],
)
def test_it_is_turned_on_by(pytester, device, files, arguments):
    pytester.makepyfile(MARKED)
    for name, text in files.items():
        (pytester.path / name).write_bytes(text.encode())
    result = pytester.runpytest_subprocess(*arguments)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines([f"faultcuda: device {device}*"])


def test_while_it_is_off_no_use_of_it_passes(pytester, monkeypatch):
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    pytester.makepyfile(EVERY_FORM)
    result = pytester.runpytest_subprocess("-rN")
    result.assert_outcomes(passed=1, failed=1, errors=4)
    assert result.stdout.str().count("the plugin is off. Run `pytest -p faultcuda`") == 5


def test_a_decorator_refuses_even_where_pytest_has_not_loaded_the_entry_point(pytester):
    pytester.makepyfile(MARKED)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*the plugin is off*"])


def test_while_it_is_off_it_imports_next_to_nothing(pytester):
    pytester.makepyfile(
        """
        import sys

        def test_modules():
            assert not {"cuda.bindings", "numpy", "coverage", "ctypes", "faultcuda_plugins"} & sys.modules.keys()
            assert len([name for name in sys.modules if name.startswith("faultcuda")]) <= 5
        """
    )
    result = pytester.runpytest_subprocess(*ENTRY)
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("faultcuda: *")


def test_misspelt_faults_fail_at_collection(pytester):
    mistakes = {
        '@inject(maloc="oom")': "*test_0.py:3: faultcuda: 'maloc' is not a family*Did you mean malloc*",
        '@inject(malloc="omm")': "*'omm' is not a CUDA error. Did you mean oom?",
        '@inject(malloc="oom", nth=0)': "*nth=0: expected a whole number, counting from 1.",
        '@inject(malloc="oom", at="pool.py:")': "*at='pool.py:': expected file.py:42*",
        '@pytest.mark.inject(malloc="oom", tims=2)': "*test_4.py::test_it: faultcuda: 'tims'*Did you mean times*",
        '@pytest.mark.faultcuda_accept("leak")': "*needs a kind and a reason*",
        "@inject": "*inject needs a fault*",
        "@sweep(dept='full')": "*Did you mean depth?",
        "@sweep(ValueError)": "*write @sweep(raises=ValueError).",
    }
    for number, line in enumerate(mistakes):
        source = f"import pytest\nfrom faultcuda import inject, sweep\n{line}\ndef test_it(): ..."
        pytester.makepyfile(**{f"test_{number}": source})
    result = pytester.runpytest_subprocess("-p", "faultcuda", "-rN")
    result.assert_outcomes(errors=len(mistakes))
    result.stdout.fnmatch_lines(list(mistakes.values()))
    result.stdout.no_re_match_line(r".*(Traceback|\.py:\d+: in )")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--faultcuda-depth=deep", "--faultcuda-depth='deep': expected quick, sites or full."),
        ("--faultcuda-inject=malloc", "'malloc' in 'malloc' has no value. A spec looks like *"),
        ("--faultcuda-only=nowhere", "only='nowhere': there is no such file or folder in *"),
        ("--faultcuda-report=nowhere/r.json", "Cannot write the report *: there is no folder *"),
        ("--faultcuda-swep", "--faultcuda-swep is not an option. Did you mean --faultcuda-sweep*"),
        ("-cmisspelt.ini", "faultcuda_devce is not a setting. Did you mean faultcuda_device*"),
        ("--faultcuda-device=gpu", "device=gpu, but *Use the device sim or auto*"),
    ],
)
def test_a_bad_option_gives_one_message(pytester, monkeypatch, argument, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    pytester.makefile(".ini", misspelt="[pytest]\nfaultcuda_devce = sim")
    pytester.makepyfile(MARKED)
    result = pytester.runpytest_subprocess("-p", "faultcuda", argument)
    assert (result.ret, len(list(filter(None, result.errlines)))) == (pytest.ExitCode.USAGE_ERROR, 1)
    result.stderr.fnmatch_lines([f"ERROR: faultcuda: {message}"])


def test_a_flag_injects_into_every_test_and_must_fire_in_one(pytester):
    pytester.makepyfile(
        """
        from cuda.bindings import runtime

        def test_allocates():
            assert int(runtime.cudaMalloc(8)[0]) == 2

        def test_does_not(): ...
        """
    )
    assert pytester.runpytest_subprocess("-p", "faultcuda", "--faultcuda-inject=malloc=oom").ret == 0
    result = pytester.runpytest_subprocess("-p", "faultcuda", "--faultcuda-inject=copy=oom", "-q")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["Gate failed: No call matched inject=copy=oom*"])


def test_a_block_works_outside_pytest(pytester):
    script = """
        from cuda.bindings.runtime import cudaMalloc
        from faultcuda import inject

        with inject(malloc="oom"):
            print(cudaMalloc(8)[0].name, cudaMalloc(8)[0].name)
        with inject(launch="oom"):
            pass
        """
    result = pytester.run(sys.executable, pytester.makepyfile(script))
    assert (result.ret, result.outlines) == (0, ["cudaErrorMemoryAllocation cudaSuccess"])
    result.stderr.fnmatch_lines(["*.py:6: RuntimeWarning: faultcuda: launch=oom matched no CUDA call"])
