"""What the shim adds to loading cuBLAS and to a call of it, and the simulator's Sgemm beside NumPy's product.

It needs the group `libraries`. With no GPU, the shim stands before the real cuBLAS and a fake driver.
"""

import os
import subprocess
import sys
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import build_fake_driver
from cuda.pathfinder import load_nvidia_dynamic_lib

from faultcuda._faults import parse_spec
from faultcuda._intercept import native
from faultcuda._runners.devices import Gpu, find_gpu

HERE = Path(__file__).parent
CUBLAS = load_nvidia_dynamic_lib("cublas").abs_path


def figure(folder, kind, *wrapper, **variables):
    command = [*wrapper, folder / "blas", CUBLAS, kind]
    return float(subprocess.run(command, env=os.environ | variables, capture_output=True, check=True).stdout)


with TemporaryDirectory() as name, TemporaryDirectory() as traces:
    folder = Path(name)
    subprocess.run(["cc", "-O2", HERE / "native" / "blas.c", "-ldl", "-o", "blas"], cwd=folder, check=True)
    if not isinstance(find_gpu(), Gpu):
        build_fake_driver(folder, "-O2")
        os.environ["LD_LIBRARY_PATH"] = name
    shim = native.environment(Path(traces), parse_spec("cusolver=oom").faults, "gpu", False)
    for kind, unit, rounds in ("call", "ns", 2), ("load", "ms", 15):
        pairs = [(figure(folder, kind), figure(folder, kind, **shim)) for _ in range(rounds)]
        bare, shimmed = map(min, zip(*pairs, strict=True))
        print(f"a {kind} of cuBLAS: {shimmed - bare:.1f} {unit} more than {bare:.1f}; ratio {shimmed / bare:.2f}")
    simulated = figure(folder, "product", sys.executable, "-m", "faultcuda", "run", "--device=sim", "--")
    a, b = np.ones((2, 1024, 1024), np.float32)
    peer = 1000 * min(timeit.repeat(lambda: a @ b, number=1, repeat=20))
    print(
        f"a 1024 x 1024 Sgemm on the simulator: {simulated:.1f} ms; NumPy: {peer:.1f} ms; ratio {simulated / peer:.2f}"
    )
