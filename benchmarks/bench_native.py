"""What the native shim adds to a call, over a fake driver. With a GPU, also beside CUPTI and in a training loop."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

from common import build_fake_driver

from faultcuda._runners.devices import Gpu, find_gpu

HERE = Path(__file__).parent / "native"
FAKE = Path(__file__).parents[1] / "tests" / "native"
NEVER = "nth=1000000000"


def figures(command, specs=None, **variables):
    """What the command prints: by itself, or under `faultcuda run` with these faults."""
    run = [
        sys.executable,
        "-m",
        "faultcuda",
        "run",
        "--device=gpu",
        *(f"--inject={each}" for each in specs or ()),
        "--",
    ]
    done = subprocess.run(
        [*([] if specs is None else run), *map(str, command)], env=os.environ | variables, capture_output=True
    )
    assert done.stdout, done.stderr.decode()
    return list(map(float, done.stdout.split()))


def compile_in(folder, *arguments):
    subprocess.run(["cc", *map(str, arguments)], cwd=folder, check=True)


def over_the_fake_driver(folder):
    def calls(kind, specs, count=2_000_000, depth=5):
        return figures([folder / "calls", kind, count, depth], specs, LD_LIBRARY_PATH=str(folder))

    for name, kind, specs, depth in [
        ("a call that no rule matches", "launch", [f"malloc=oom,{NEVER}"], 5),
        ("a call that a rule counts, 5 frames deep", "launch", [f"launch=oom,{NEVER}"], 5),
        ("a tracked call, 5 frames deep", "memory", [], 5),
        ("a tracked call, 50 frames deep", "memory", [], 50),
    ]:
        bare, shimmed = (calls(kind, each, depth=depth)[0] for each in (None, specs))
        print(f"{name}: {shimmed - bare:.0f} ns more than the fake driver's {bare:.0f} ns")
    few, many = (calls("memory", [], count)[1] for count in (100_000, 10_000_000))
    print(f"memory after 10,000,000 calls: {many:.1f} MiB; after 100,000: {few:.1f} MiB; ratio {many / few:.2f}")


def beside_cupti(folder, toolkit):
    libraries = sorted([*toolkit.glob("**/libcupti.so.*"), *Path(sys.prefix).glob("**/libcupti.so.*")])
    headers = [*toolkit.glob("**/cupti.h"), *Path(sys.prefix).glob("**/cupti.h")]
    includes = f"-I{toolkit}/include", f"-I{headers[0].parent}"
    linking = libraries[0], f"-Wl,-rpath,{libraries[0].parent}"
    compile_in(folder, "-O2", "-shared", "-fPIC", *includes, HERE / "cupti.c", *linking, "-o", "cupti.so")
    command = [folder / "calls", "query", 1_000_000, 5]
    bare = figures(command)[0]
    shim = figures(command, [f"malloc=oom,{NEVER}"])[0] - bare
    cupti = figures(command, CUDA_INJECTION64_PATH=str(folder / "cupti.so"))[0] - bare
    print(f"a real driver call: {shim:.0f} ns more; an empty CUPTI callback: {cupti:.0f} ns; ratio {shim / cupti:.3f}")


def training():
    command = [sys.executable, HERE / "training.py"]
    bare, shimmed = map(min, zip(*(figures(command) + figures(command, []) for _ in range(2)), strict=True))
    print(f"a PyTorch step under `faultcuda run`: {shimmed:.3f} ms; without: {bare:.3f} ms; ratio {shimmed / bare:.3f}")


with TemporaryDirectory() as name:
    folder = Path(name)
    build_fake_driver(folder, "-O2")
    compile_in(folder, "-O0", f"-I{FAKE}", HERE / "calls.c", "libcuda.so.1", "-pthread", "-o", "calls")
    over_the_fake_driver(folder)
    if isinstance(find_gpu(), Gpu):
        if nvcc := which("nvcc"):
            beside_cupti(folder, Path(nvcc).resolve().parents[1])
        if find_spec("torch"):
            training()
