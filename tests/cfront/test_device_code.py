"""The forms in which nvcc leaves a program's kernels."""

import re

import pytest

pytestmark = pytest.mark.slow

RIGHT = f"0 {3 * 5 + 7 + 200 + 25 + 1000 + 4 * 10000}\n"
MACHINE_CODE = "-gencode=arch=compute_90,code=sm_90"


def units(toolkit, *flags):
    name = re.sub(r"\W", "_", "".join(["units", *flags]))
    return toolkit.build(name, "-rdc=true", *flags, "units.cu", "units_other.cu", runtime="static")


@pytest.mark.parametrize(
    "flags",
    [["-arch=compute_90"], [MACHINE_CODE, "-lineinfo"], [MACHINE_CODE, "-gencode=arch=compute_120,code=compute_120"]],
    ids=["only PTX, with the device runtime", "PTX within a compressed cubin", "PTX only for a later GPU"],
)
def test_separately_compiled_units_run(flags, toolkit, cli):
    done = cli("run", units(toolkit, *flags), on="sim")
    assert (done.stdout, done.report["tests"][0]["notes"]) == (RIGHT, []), done.stderr


def test_code_for_a_later_gpu_fails_as_on_a_gpu_and_the_cure_works(toolkit, cli):
    program = units(toolkit, "-arch=sm_100")
    done = cli("run", program, on="sim")
    cause = "built for sm_100, and the simulated GPU is sm_90. To simulate another, give --sim-capability=10.0."
    assert (done.stdout, done.stderr.count(cause)) == ("209 0\n", 1)
    done = cli("run", program, options=["--sim-capability=10.0"], on="sim")
    assert (done.stdout, "cannot be loaded" in done.stderr) == (RIGHT, False)


def test_a_unit_with_no_ptx_is_named(toolkit, cli):
    done = cli("run", units(toolkit, MACHINE_CODE), on="sim")
    assert done.stderr.count("a unit that was linked into this image has only machine code") == 1
