"""Which packages get an adapter. The real frameworks are in tests/frameworks."""

import pytest
from children import run_faultcuda

COMPILER = "class cuda:\n    class compiler:\n        _use_ptx = False\n"


@pytest.mark.parametrize(
    ("package", "text", "is_adapted", "message"),
    [
        ("cupy", f"__version__ = '14.2.1'\n{COMPILER}", True, None),
        ("cupy", f"__version__ = '99.0'\n{COMPILER}", True, "was tested with cupy 14.2, and this is 99.0"),
        ("torch", "class version:\n    cuda = None", False, None),
        ("torch", "class version:\n    cuda = '13.0'", False, "cannot use the simulator, and will find no device"),
    ],
)
def test_a_package_is_adapted_as_it_is_imported(tmp_path, package, text, is_adapted, message):
    (tmp_path / f"{package}.py").write_text(text)
    script = f"import {package}; from faultcuda._sim.frameworks import adapted; print(adapted)"
    done = run_faultcuda(tmp_path, "sim", "run", "--", "python", "-c", script, XDG_CACHE_HOME=str(tmp_path))
    assert (done.status, package in done.stdout) == (0, is_adapted), done.stderr
    assert message in done.stderr if message else "faultcuda:" not in done.stderr
