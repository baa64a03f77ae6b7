"""What a trial of a small C++ program costs on the simulator, beside a cold start of it and a trial on a GPU."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from common import NVCC

from faultcuda._intercept.native.library import RUNTIME_STAND_IN
from faultcuda._options import Options
from faultcuda._runners.command import CommandTest
from faultcuda._runners.command.runner import CommandRunner
from faultcuda._runners.command.slots import Slots
from faultcuda._runners.devices import Gpu, find_gpu
from faultcuda._runners.setup import prepare
from faultcuda._sweep import Request

SOURCE = Path(__file__).parents[1] / "examples" / "cpp" / "leaky_gather.cu"
LAST_CALL = Request(("destroy=unloading,nth=4,times=1",))  # so that a trial does all of the program's work


def milliseconds(function, times):
    def once():
        start = time.perf_counter()
        function()
        return 1000 * (time.perf_counter() - start)

    return median(once() for _ in range(times))


def trials(program, device, times):
    """The time of one alone, how many go at once, and the time for each then."""
    runner = CommandRunner(CommandTest.whole([program]), prepare(Options(device=device), Path.cwd()), slots := Slots())
    assert runner.run(Request()).outcome == "passed"
    assert runner.run(LAST_CALL).fired
    together = milliseconds(lambda: runner.run_together([LAST_CALL] * runner.most_at_once), times) / runner.most_at_once
    alone = milliseconds(lambda: runner.run(LAST_CALL), times)
    slots.close()
    return alone, runner.most_at_once, together


with TemporaryDirectory() as folder:
    program = f"{folder}/gather"
    linking = ["-cudart=none", "-cudadevrt=none", RUNTIME_STAND_IN, "-Xlinker=--allow-shlib-undefined"]
    subprocess.run([NVCC, "-g", "-DFIXED", SOURCE, *linking, "-o", program], check=True, capture_output=True)
    alone, width, together = trials(program, "sim", 21)
    command = [sys.executable, "-m", "faultcuda", "run", "--device=sim", "--", program]
    cold = milliseconds(lambda: subprocess.run(command, check=True, capture_output=True), 3)
    print(
        f"a trial on the simulator: {alone:.1f} ms; `faultcuda run`, from cold: {cold:.0f} ms; ratio {alone / cold:.3f}"
    )
    print(f"{width} at once: {together:.1f} ms each; {alone / together:.1f} times as many a second")
    if isinstance(gpu := find_gpu(), Gpu):
        subprocess.run([NVCC, "-g", "-DFIXED", SOURCE, "-o", program := f"{folder}/static"], check=True)
        on_gpu, _, _ = trials(program, "gpu", 3)
        print(f"a trial on {gpu.name}: {on_gpu:.0f} ms; ratio of the simulator's to it {alone / on_gpu:.3f}")
